"""The manual's page on compiling runs."""

import re


def test_the_examples_run(pytestconfig, capsys):
    text = (pytestconfig.rootpath / "docs" / "compile.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    exec(compile(code, "compile.md", "exec"), {"__name__": "manual"})
    assert f"```text\n{capsys.readouterr().out}```" in text
