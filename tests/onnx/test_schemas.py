"""The rules against ONNX's definitions of their operators, in every opset."""

from inspect import Parameter

import pytest
from onnx import helper

from stridewise.onnx.reading import dtype_of
from stridewise.onnx.registry import RULES, Passing
from tools.onnx_operators import COMMAND, PAGE, page, versions

FROM_THE_READER = {"output_count", "body_types"}
RENAMED = {b"bilinear": b"linear"}  # GridSample's mode, in opset 20
NAMES = sorted(name for domain, name in RULES if not domain)


def default_of(attribute, how):
    value = helper.get_attribute_value(attribute.default_value)
    if how is Passing.DTYPE:
        return dtype_of(value) if value else None
    if isinstance(value, float):
        return pytest.approx(value, rel=1e-7)  # it was rounded to float32
    if isinstance(value, list):
        return [x.decode() if isinstance(x, bytes) else x for x in value]
    return RENAMED.get(value, value).decode() if isinstance(value, bytes) else value


def faults(name):
    for schema, rule in versions(name):
        where = f"{name}-{schema.since_version}"
        if rule is None:
            yield f"{where} has no rule"
            continue
        for key, attribute in schema.attributes.items():
            parameter = rule.signature.parameters.get(key)
            if parameter is None or attribute.required:
                continue
            ours = parameter.default
            ours = list(ours) if isinstance(ours, tuple) else ours
            if ours is Parameter.empty:
                yield f"{where} does not need {key}"
            elif attribute.default_value.type and default_of(attribute, rule.passing(key)) != ours:
                yield f"{where} has no default {key}={ours!r}"
        required = {key: None for key, x in schema.attributes.items() if x.required}
        supplied = dict.fromkeys(FROM_THE_READER & rule.signature.parameters.keys())
        for count in range(schema.min_input, len(schema.inputs) + 1):
            try:
                rule.signature.bind(*[None] * count, **required, **supplied)
            except TypeError as error:
                yield f"{where} may have {count} inputs, but: {error}"


def test_every_rule_has_its_schemas_inputs_and_defaults():
    assert len(NAMES) > 150
    assert {fault for name in NAMES for fault in faults(name)} == set()


def test_the_manuals_table_is_current():
    is_current = PAGE.read_text("utf-8") == page()
    assert is_current, f"Run `{COMMAND}`."
