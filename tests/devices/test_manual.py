"""The manual's page on devices runs."""

import re


def test_the_examples_run(pytestconfig, device):
    text = (pytestconfig.rootpath / "docs" / "devices.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    assert "assert " in code
    exec(compile(code.replace("opencl:0", str(device)), "devices.md", "exec"), {})
