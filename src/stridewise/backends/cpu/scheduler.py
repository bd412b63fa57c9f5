"""The native half of the thread pool, written in the kernel IR so that it needs no GIL.

To share a step, the caller describes it in the pool's words and then raises UNCLAIMED. Whoever
lowers UNCLAIMED owns one chunk, and only then reads the description, which cannot change while a
chunk is unfinished. So the caller waits for chunks, and never for a worker that is slow to wake.
"""

from stridewise.ir.builder import Builder
from stridewise.ir.values import POINTER, Value, ValueLike, as_index, greater, lesser, select

_LINE = 16  # words to a pair of cache lines, which processors fetch together

# The pool's words. Those that different threads write at different times lie on separate lines.
THREADS, WORKERS, ACQUIRE, RELEASE, YIELD = range(5)
BUSY = _LINE
UNCLAIMED, FRONT, BACK, STEP, SLOTS, CHUNKS = range(2 * _LINE, 2 * _LINE + 6)
UNFINISHED = 3 * _LINE
POOL_WORDS = 4 * _LINE

# The words of each worker, in an array that WORKERS points to.
ASLEEP, LOCK, POOL, RANK, WORKSPACE = range(5)
WORKER_WORDS = _LINE

# The words of each step of a program. CHECKS points to the numbers of the slots that are checks.
FUNCTION, ARGUMENTS, MOST_CHUNKS, CHEAP_CHUNKS, CHECKS, CHECK_COUNT = range(6)
STEP_WORDS = 6

_CHUNKS_PER_THREAD = 32
# A waiting thread yields between short spins, so that busy processes can share its core. A worker
# sleeps after some hundreds of microseconds, which outlasts Python's gap between two operations.
_SPINS_PER_YIELD = 512
_YIELDS_BEFORE_SLEEP = 600


class _Words:
    """64-bit words at an address, all read and written atomically."""

    def __init__(self, k: Builder, address: Value) -> None:
        self._k, self.address = k, address

    def _pointer(self, word: int) -> Value:
        return Value("pointer", POINTER, (self.address + 8 * word,))

    def __getitem__(self, word: int) -> Value:
        return self._k.emit("atomic_load", self._pointer(word))

    def __setitem__(self, word: int, value: ValueLike) -> None:
        self._k.emit("atomic_store", self._pointer(word), value)

    def add(self, word: int, amount: ValueLike) -> Value:
        """Add to a word, and return what it held."""
        return self._k.emit("atomic_add", self._pointer(word), amount)

    def swap(self, word: int, expected: ValueLike, new: ValueLike) -> Value:
        """Replace a word if it holds `expected`, and return whether it did."""
        found = self._k.emit("atomic_swap", self._pointer(word), expected, new)
        return found.equals(expected)


def run_program(k: Builder) -> None:
    """Emit `run(pool, steps, step count, slots, workspace)`, which ends early if a check fails."""
    pool = _Words(k, k.parameter())
    steps, count, slots, workspace = (k.parameter() for _ in range(4))
    with k.loop(count) as index:
        step = _Words(k, steps + index * (8 * STEP_WORDS))
        threads = pool[THREADS]
        each = greater(lesser(step[CHEAP_CHUNKS] // threads, _CHUNKS_PER_THREAD), 1)
        chunks = lesser(step[MOST_CHUNKS], threads * each)
        # A second Python thread that finds the pool taken simply works alone.
        sharing = k.variable(as_index(0) > 0)
        with k.when((chunks > 1) & (threads > 1)):
            sharing.value = pool.swap(BUSY, 0, 1)
        shares = sharing.value
        with k.when(~shares):
            k.emit("call", step[FUNCTION], slots, step[ARGUMENTS], workspace, 0, 1)
        with k.when(shares):
            pool[STEP], pool[SLOTS], pool[CHUNKS] = step.address, slots, chunks
            pool[FRONT], pool[BACK], pool[UNFINISHED] = 0, 0, chunks
            pool.add(UNCLAIMED, chunks)
            _wake_workers(k, pool, lesser(threads, chunks))
            _take_chunks(k, pool, as_index(0), workspace)
            with k.forever():
                k.leave_if(_spin_until_zero(k, pool, UNFINISHED))
                k.emit("call", pool[YIELD])
            pool[BUSY] = 0
        k.leave_if(_has_failed(k, step, slots))


def _has_failed(k: Builder, step: _Words, slots: Value) -> Value:
    failures = k.variable(0)
    with k.loop(step[CHECK_COUNT]) as check:
        slot = _Words(k, step[CHECKS] + 8 * check)[0]
        failures.value |= _Words(k, _Words(k, slots + 8 * slot)[0])[0]
    return failures.value.differs(0)


def run_worker(k: Builder) -> None:
    """Emit `work(worker)`, the whole life of a worker thread."""
    me = _Words(k, k.parameter())
    pool, rank = _Words(k, me[POOL]), me[RANK]
    with k.forever():
        idle_rounds = k.variable(0)
        with k.forever():
            k.leave_if((idle_rounds.value > _YIELDS_BEFORE_SLEEP) | (rank >= pool[THREADS]))
            with k.loop(_SPINS_PER_YIELD):
                with k.when(pool[UNCLAIMED] > 0):
                    _take_chunks(k, pool, rank, me[WORKSPACE])
                    idle_rounds.value = as_index(0)
            idle_rounds.value += 1
            k.emit("call", pool[YIELD])
        # A step published just before this line goes without us, which costs only time.
        me[ASLEEP] = 1
        k.emit("call", pool[ACQUIRE], me[LOCK], 1)


def _wake_workers(k: Builder, pool: _Words, wanted: Value) -> None:
    with k.loop(wanted, start=1) as rank:
        worker = _Words(k, pool[WORKERS] + rank * (8 * WORKER_WORDS))
        with k.when(worker[ASLEEP] > 0):
            worker[ASLEEP] = 0
            k.emit("call", pool[RELEASE], worker[LOCK])


def _take_chunks(k: Builder, pool: _Words, rank: Value, workspace: Value) -> None:
    with k.forever():
        unclaimed = pool[UNCLAIMED]
        k.leave_if(unclaimed.equals(0))
        with k.when(pool.swap(UNCLAIMED, unclaimed, unclaimed - 1)):
            step, chunks = _Words(k, pool[STEP]), pool[CHUNKS]
            # A half each keeps a thread on the data that it wrote in the step before. It goes
            # forwards, as prefetching expects, and then helps with the other half from its end.
            from_back = rank & 1
            taken = _Words(k, pool.address + 8 * (BACK - FRONT) * from_back).add(FRONT, 1)
            place, half = select(from_back > 0, chunks - 1 - taken, taken), chunks // 2
            chunk = select(place < half, place, half + chunks - 1 - place)
            k.emit("call", step[FUNCTION], pool[SLOTS], step[ARGUMENTS], workspace, chunk, chunks)
            pool.add(UNFINISHED, -1)


def _spin_until_zero(k: Builder, words: _Words, word: int) -> Value:
    """Spin briefly, and return whether the word reached zero."""
    with k.loop(_SPINS_PER_YIELD):
        k.leave_if(words[word].equals(0))
    return words[word].equals(0)
