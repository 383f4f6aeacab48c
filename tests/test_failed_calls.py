"""A call that fails on one rank is never matched with that rank's next call."""

import inspect
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from raising import Raising, outcome

from conftest import ROOT, needs_linux
from hcclang import Communicator, CommunicatorError, SendRecv, UsageError, _core

pytestmark = needs_linux
RING = ROOT / "examples" / "allreduce_ring.py"
ONE_WAY = SendRecv(2, [(1, 0)])


@pytest.fixture
def pair(endpoint):
    """Runs a body on two ranks of a new job."""

    def pair(body):
        def rank(number):
            with Communicator(endpoint, number, 2, timeout=20) as comm:
                return body(comm)

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(rank, range(2)))

    return pair


def strided(value):
    return np.full(8, value, np.float16)[::2]


# Each takes a value that differs from call to call, and has both ranks' results for the value 1.
CALLS = {
    "all_reduce": (lambda c, v: c.all_reduce(strided(v), strided(0)).sum(), [8, 8]),
    "algorithm": (lambda c, v: c.all_reduce([v], algorithm=RING).sum(), [2, 2]),
    "all_gather": (lambda c, v: c.all_gather([v]).sum(), [2, 2]),
    "reduce_scatter": (lambda c, v: c.reduce_scatter([v, v]).sum(), [2, 2]),
    "all2all": (lambda c, v: c.all2all([v, v]).sum(), [2, 2]),
    "broadcast": (lambda c, v: c.broadcast(strided(v), root=1).sum(), [4, 4]),
    "reduce": (lambda c, v: np.sum(c.reduce([v]) or 0), [2, 0]),
    "gather": (lambda c, v: np.sum(0 if (it := c.gather([v])) is None else it), [2, 0]),
    "scatter": (lambda c, v: c.scatter([v, v], root=1).sum(), [1, 1]),
    "all_gather_v": (lambda c, v: c.all_gather_v([v], counts=[1, 1]).sum(), [2, 2]),
    "reduce_scatter_v": (lambda c, v: c.reduce_scatter_v([v] * 3, counts=[1, 2]).sum(), [2, 4]),
    "all2all_v": (
        lambda c, v: c.all2all_v([v, v], send_counts=[1, 1], receive_counts=[1, 1]).sum(),
        [2, 2],
    ),
    "run": (lambda c, v: np.sum(c.run(ONE_WAY, [v]) or 0), [1, 0]),
    "window": (lambda c, v: c.window(v).size, [1, 1]),
    "barrier": (lambda c, v: c.barrier() or v, [1, 1]),
    "reload_plugins": (lambda c, v: c.reload_plugins() or v, [1, 1]),
}


def fail_once(comm, name, raising, first_has_ended):
    """The outcomes of two calls, of which the first meets `raising` on rank 1."""
    call, _ = CALLS[name]
    if comm.rank:
        with raising:
            first = outcome(lambda: call(comm, 1))
        # Rank 0 must not need another call of this rank in order to learn of the failure.
        assert first_has_ended.acquire(timeout=10), raising.where
    else:
        first = outcome(lambda: call(comm, 1))
        first_has_ended.release()
    return first, outcome(lambda: call(comm, 100))


@pytest.mark.parametrize("name", CALLS)
def test_an_error_at_any_point_leaves_the_job_in_step(name, pair):
    first_has_ended = threading.Semaphore(0)

    def body(comm):
        call, results = CALLS[name]
        right, failures = results[comm.rank], []
        call(comm, 1)
        for nth in itertools.count():
            raising = Raising(MemoryError, nth)
            first, second = fail_once(comm, name, raising, first_has_ended)
            assert second == 100 * right, raising.where
            assert (
                isinstance(first, MemoryError if comm.rank else CommunicatorError) or first == right
            )
            if not comm.all_reduce([int(raising.where is not None)])[0]:
                break
            failures.append(isinstance(first, Exception))
        return failures

    peer, own = pair(body)
    # The peer fails too, up to the point at which it has its result.
    assert all(own) and peer[0] and peer == sorted(peer, reverse=True)


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("name", ["all_reduce", "window"])
def test_an_interrupt_at_any_point_ends_the_job_or_leaves_it_in_step(name, error, pair):
    ended = []
    for nth in itertools.count():
        raising, first_has_ended = Raising(error, nth), threading.Semaphore(0)
        peer, own = pair(lambda c, r=raising, e=first_has_ended: fail_once(c, name, r, e))
        if raising.where is None:
            break
        assert isinstance(own[0], error)
        ended.append(isinstance(peer[0], CommunicatorError))
        if ended[-1]:
            assert all("rank 1 gave up" in str(it) for it in (*peer, own[1])), raising.where
        else:
            right = CALLS[name][1]
            assert (*peer, own[1]) == (right[0], 100 * right[0], 100 * right[1]), raising.where
    assert ended[0] and not ended[-1]


@pytest.mark.parametrize("text", ["raise KeyboardInterrupt", "raise MemoryError", "1 / 0"])
def test_an_algorithm_file_that_raises_on_one_rank(text, write, pair):
    path = write("bad.py", text)

    def body(comm):
        first = outcome(lambda: comm.all_reduce([1], algorithm=path if comm.rank else RING))
        return first, outcome(lambda: comm.all_reduce([100], algorithm=RING)[0])

    for first, second in pair(body):
        assert isinstance(first, BaseException)
        assert isinstance(second, CommunicatorError) if "Key" in text else second == 200


def test_a_call_within_a_call_ends_the_job(pair):
    def body(comm):
        class Lazy:
            def __array__(self, dtype=None, copy=None):
                return comm.all_reduce([5])

        first = outcome(lambda: comm.all_reduce(Lazy() if comm.rank else [1]))
        return first, outcome(lambda: comm.all_reduce([100]))

    peer, own = pair(body)
    assert isinstance(own[0], UsageError) and "one call at a time" in str(own[0])
    assert all("rank 1 gave up" in str(error) for error in (*peer, own[1]))


def test_a_rank_that_comes_late_does_not_read_the_window_of_a_failed_call(endpoint):
    has_failed, has_ended = threading.Event(), threading.Event()

    def rank(number):
        with Communicator(endpoint, number, 2, timeout=20 if number else 2) as comm:
            data = comm.window(10_000)
            comm.broadcast(data)
            if number:
                assert has_failed.wait(20)
            data[:] = 1
            result = outcome(lambda: comm.broadcast(data))
            if number == 0:
                data[:] = 100
            (has_ended if number else has_failed).set()
            assert has_ended.wait(20)
            return result

    with ThreadPoolExecutor(2) as pool:
        assert all(isinstance(it, CommunicatorError) for it in pool.map(rank, range(2)))


def test_every_method_that_all_ranks_call_is_guarded_and_keeps_its_signature():
    methods = {name: it for name, it in vars(Communicator).items() if callable(it)}
    plain = {name for name, it in methods.items() if not isinstance(it, _core.Guard)}
    assert {name for name in plain if not name.startswith("_")} == {"close", "plugins"}
    assert [*inspect.signature(Communicator.broadcast).parameters][:3] == ["self", "data", "root"]
    assert inspect.getdoc(Communicator.barrier) == "Returns when all ranks have called it."
