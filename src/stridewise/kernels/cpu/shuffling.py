"""Sorting random keys on a CPU, in linear time: their leading bits nearly tell their places."""

from stridewise.core import dtypes
from stridewise.ir.arrays import Array
from stridewise.ir.builder import Builder
from stridewise.ir.values import I64, Value, as_index
from stridewise.plans.maps import plan_zero
from stridewise.plans.plan import Plan
from stridewise.plans.reductions import OrderOfUniform


def order_by_buckets(k: Builder, out: Array, keys: Array, starts: Array, bits: Value) -> None:
    """Emit a counting sort by the leading `bits`, and an insertion sort of the little that is left.

    Until the end each word of `out` is a key with its position in place of its last `bits`.
    """
    words, count, word = out.as_bits(), keys.shape[0], keys[0].type
    shift, last_bits = (64 - bits).to(word), ((as_index(1) << bits) - 1).to(word)

    def comes_before(a: Value, b: Value) -> Value:
        answer = k.variable(a < b)
        with k.when((a ^ b) <= last_bits):
            first, second = (keys[(x & last_bits).to(I64)] for x in (a, b))
            answer.value = (first < second) | (first.equals(second) & (a < b))
        return answer.value

    with k.loop(count) as i:
        starts[(keys[i] >> shift).to(I64)] += 1
    total = k.variable(0)
    with k.loop(starts.shape[0]) as bucket:
        size = starts[bucket].to(I64)
        starts[bucket] = total.value
        total.value += size
    with k.loop(count) as i:
        key = keys[i]
        bucket = (key >> shift).to(I64)
        words[starts[bucket].to(I64)] = key & ~last_bits | i.to(word)
        starts[bucket] += 1

    with k.loop(count, start=1) as i:
        moving, hole = words[i], k.variable(i)
        with k.forever():
            k.leave_if(hole.value.equals(0))
            before = words[hole.value - 1]
            k.leave_if(~comes_before(moving, before))
            words[hole.value] = before
            hole.value -= 1
        words[hole.value] = moving
    for i, lanes in k.strips(count, k.target.lanes(out.dtype)):
        words.store(i, words.load(i, lanes) & last_bits)


def launch_order(plan: Plan, op: OrderOfUniform) -> None:
    """Launch it, with a bucket for each key at least."""
    bits = op.out.size.bit_length()
    starts = plan.temporary(dtypes.int32 if bits < 32 else dtypes.int64, (1 << bits,))
    plan_zero(plan, starts)
    plan.launch(order_by_buckets, op.out, op.keys, starts, bits, work=0)
