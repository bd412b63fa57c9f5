"""The rules against ONNX's definitions of their operators, in every opset."""

from inspect import Parameter

import pytest
from onnx import defs, helper

from stridewise.onnx.reading import NEWEST_OPSET, dtype_of
from stridewise.onnx.registry import RULES, Passing, find_rule

OLDEST_OPSET = 9
RENAMED = {b"bilinear": b"linear"}  # GridSample's mode, in opset 20
NAMES = sorted(name for domain, name in RULES if not domain)


def versions(name):
    """Yield each schema that some opset has, with the rule that is found there."""
    seen = set()
    for opset in range(OLDEST_OPSET, NEWEST_OPSET + 1):
        if defs.has(name, opset):
            schema, rule = defs.get_schema(name, opset), find_rule("", name, opset)
            if (schema.since_version, rule) not in seen:
                seen.add((schema.since_version, rule))
                yield schema, rule


def default_of(attribute, how):
    value = helper.get_attribute_value(attribute.default_value)
    if how is Passing.DTYPE:
        return dtype_of(value)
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
        counted = {"output_count": 1} if rule.counts_outputs else {}
        for count in range(schema.min_input, len(schema.inputs) + 1):
            try:
                rule.signature.bind(*[None] * count, **required, **counted)
            except TypeError as error:
                yield f"{where} may have {count} inputs, but: {error}"


def test_every_rule_has_its_schemas_inputs_and_defaults():
    assert len(NAMES) > 150
    assert [fault for name in NAMES for fault in faults(name)] == []
