"""Jobs: their files, the predicted step, its pictures, and tuning it."""

import itertools
import json
import random
from datetime import timedelta

import pytest

import hcclang
from conftest import ROOT
from hcclang import Job, Topology, UsageError

FROZEN = ROOT / "crates/formats/tests/formats/samples/job-v1.json"
HEAD = {"format": "hcclang-job", "version": 1}
SPINE = "a2:4x8,servers_per_leaf=2,oversubscription=4"


def by_name(step):
    return {task.name: task for task in step.tasks}


@pytest.mark.parametrize(
    ("cluster", "algorithm", "keys"),
    [
        ("a2:2x8", "allreduce/hccl", {"size": "8M", "dtype": "bf16"}),
        ("950:2x4", "allreduce/hccl", {"size": "1M", "target": "ccu"}),
        ("950:8", "allgather/hccl", {"size": "300M"}),
        ("a3:8", "reducescatter/mesh", {"size": "64M", "target": "aiv"}),
        ("a3:8", "allreduce/hccl", {"size": "64K", "target": "aiv"}),
        ("h100:2x4", "broadcast/tree", {"size": 1001, "root": 3}),
        ("950:4+2", "allreduce/ring", {"size": "1G", "in_place": True}),
        ("a2:2", "all2allv/pairwise", {"counts": [[0, 90_000], [700, 5]]}),
    ],
)
def test_a_job_of_one_call_takes_that_calls_time(cluster, algorithm, keys):
    job = Job()
    job.call(algorithm.partition("/")[0], algorithm=algorithm, **keys)
    step = hcclang.predict(job, topology=cluster)
    (alone,) = hcclang.predict(algorithm, topology=cluster, **keys).results
    assert step.time_us == pytest.approx(alone.time_us, rel=1e-9)
    assert step.range_us == pytest.approx(alone.range_us, rel=1e-6)
    assert (step.compute_us, step.exposed_us) == (0, step.time_us)
    assert step.tasks[0].critical_us == pytest.approx(step.time_us)
    assert step.tasks[0].algorithm == alone.algorithm


@pytest.mark.parametrize("group", ["tp", "dp"])
def test_one_call_of_all_groups_takes_their_joint_time(group):
    job = Job(layout="tp=8,dp=4")
    job.call("allreduce", "32M", group=group)
    groups = Topology.load(SPINE, layout=job.layout, group=group)
    (joint,) = hcclang.predict("allreduce/hccl", topology=groups, size="32M").results
    assert hcclang.predict(job, topology=SPINE).time_us == pytest.approx(joint.time_us, rel=1e-6)


def test_only_what_outlasts_the_compute_is_exposed():
    def step(backward):
        job = Job()
        gradients = job.call("allreduce", "64M", name="gradients", async_op=True)
        job.compute(backward)
        job.compute(timedelta(microseconds=100), after=gradients)
        return hcclang.predict(job, topology="a2:8")

    alone = hcclang.predict("allreduce/hccl", topology="a2:8", size="64M").results[0].time_us
    hidden, exposed = step("5ms"), step("300us")
    assert (hidden.time_us, hidden.exposed_us) == pytest.approx((5100, 0), abs=1e-6)
    assert (hidden.blamed_call, hidden.blamed_link) == (None, None)
    assert (exposed.time_us, exposed.exposed_us) == pytest.approx((alone + 100, alone - 300))
    assert exposed.blamed_call == "gradients"


def test_two_sends_share_their_link_unless_one_communicator_takes_them_in_turn():
    def step(communicator, receiver=1):
        job = Job()
        job.send(0, 1, "1G", name="long", async_op=True)
        job.send(0, receiver, "512M", name="short", communicator=communicator, async_op=True)
        return hcclang.predict(job, topology="a2:4", target="generic")

    in_turn, shared, apart = step(None), step("other"), step(None, receiver=2)
    unit = by_name(shared)["short"].alone_us
    ends = [[task.end_us / unit for task in one.tasks] for one in (in_turn, shared, apart)]
    assert [*itertools.chain(*ends)] == pytest.approx([2, 3, 3, 2, 2, 1], rel=0.01)
    assert (shared.blamed_call, shared.competing_calls) == ("long", ("short",))
    assert (shared.blamed_link["from"], shared.blamed_link["to"]) == ("rank 0", "rank 1")
    assert shared.blamed_link["bytes"] == pytest.approx(3 << 29, rel=1e-3)
    assert in_turn.competing_calls == apart.competing_calls == ()


def test_a_slow_link_and_its_call_are_blamed():
    job = Job(layout="tp=8,dp=4")
    job.call("allreduce", "64M", group="tp")
    job.call("allreduce", "8M", group="dp", name="gradients")
    assert hcclang.predict(job, topology="a2:4x8").blamed_call == "allreduce#1"
    step = hcclang.predict(job, topology=Topology.load("a2:4x8", slow="21@1=5%"))
    assert step.blamed_call == "gradients"
    assert "rank 21" in (step.blamed_link["from"], step.blamed_link["to"])


def test_a_pipeline_has_its_bubble():
    stages, batches, job = 4, 6, Job(layout="tp=2,pp=4")
    for _, stage in itertools.product(range(batches), range(stages)):
        after = [job.send(stage - 1, stage, "1K", group="pp", async_op=True)] if stage else []
        job.compute("1ms", where=f"pp={stage}", after=after)
    step = hcclang.predict(job, topology="a2:8")
    assert step.compute_us == pytest.approx(1000 * (stages + batches - 1))
    assert 0 < step.exposed_us < 200


def test_a_late_rank_delays_the_step_but_is_no_communication():
    job = Job()
    job.compute("1ms")
    job.call("allreduce", "1M")
    usual = hcclang.predict(job, topology="a2:4")
    late = hcclang.predict(job, topology=Topology.load("a2:4", late="2=500us"))
    assert late.compute_us == pytest.approx(1500)
    assert late.exposed_us == pytest.approx(usual.exposed_us, rel=0.2)


def executed(tasks, programs):
    """Runs each rank's program until none can go on. Calls take no time. None is a deadlock."""
    ends, has_moved = {}, True

    def ready(rank, name):
        before = programs[rank][: programs[rank].index(name)]
        blocking = [other for other in before if not tasks[other]["async"]][-1:]
        own = tasks[name]["communicator"]
        same = [other for other in before if own and tasks[other]["communicator"] == own]
        named = [other for other in tasks[name]["after"] if other in programs[rank]]
        times = [ends.get((rank, other)) for other in blocking + same + named]
        return None if None in times else max(times, default=0)

    while has_moved:
        has_moved = False
        for name, task in tasks.items():
            for ranks in task["parts"]:
                starts = [ready(rank, name) for rank in ranks]
                if (ranks[0], name) not in ends and None not in starts:
                    ends |= {(rank, name): max(starts) + task["us"] for rank in ranks}
                    has_moved = True
    is_whole = len(ends) == sum(map(len, programs))
    return max(ends.values()) if is_whole else None


def random_job(draw):
    job, tasks = Job(ranks=4), {}
    for name in "abcdefgh":
        ranks, is_call = draw.sample(range(4), draw.choice([2, 4, 4])), draw.random() < 0.5
        groups = [ranks[:2], ranks[2:]] if len(ranks) == 4 and draw.random() < 0.6 else [ranks]
        tasks[name] = {
            "ranks": ranks,
            "parts": groups if is_call else [[rank] for rank in ranks],
            "us": 0 if is_call else 10_000 * draw.randrange(1, 9),
            "async": draw.random() < 0.4,
            "communicator": name if is_call else None,
        }
    for name, task in tasks.items():
        others = [key for key in tasks if {*tasks[key]["ranks"]} & {*task["ranks"]}]
        task["after"] = [key for key in others if draw.random() < (0.25 if key < name else 0.01)]
        keys = {"name": name, "after": task["after"], "async_op": task["async"]}
        if task["us"]:
            job.compute(f"{task['us']}us", members=task["ranks"], **keys)
        else:
            job.call("allreduce", 64, members=task["parts"], communicator=name, **keys)
    programs = [[name for name in tasks if rank in tasks[name]["ranks"]] for rank in range(4)]
    for rank, program in enumerate(programs):
        if len(program) > 1 and draw.random() < 0.5:
            at = draw.randrange(len(program) - 1)
            program[at : at + 2] = program[at + 1], program[at]
            job.order(program[at : at + 2], members=[rank])
    return job, executed(tasks, programs)


def test_random_jobs_end_when_and_only_if_their_ranks_programs_do():
    outcomes = set()
    for seed in range(150):
        job, expected = random_job(random.Random(seed))
        if expected is None:
            with pytest.raises(UsageError, match=r"in a circle|ordered differently") as raised:
                hcclang.predict(job, ranks=4)
            outcomes.add(str(raised.value).split()[0])
        else:
            step = hcclang.predict(job, ranks=4)
            assert step.compute_us == pytest.approx(expected), seed
            assert expected - 1e-6 <= step.time_us < expected + 500, seed
            outcomes.add("ended")
    assert outcomes == {"tasks", "calls", "ended"}


def job_file(write, *tasks, **keys):
    lines = ",\n".join(map(json.dumps, tasks))
    return write("job.json", json.dumps(HEAD | keys)[:-1] + f', "tasks": [\n{lines}\n]}}')


A, B = ({"name": name, "call": "allreduce", "size": "1M"} for name in "ab")
SEND = {"name": "s", "call": "send", "size": 8}


@pytest.mark.parametrize(
    ("tasks", "keys", "cause"),
    [
        (
            [A | {"after": "b"}, B],
            {},
            r":2: tasks wait in a circle on rank 0:\n  'a' waits for 'b', which it names in `after`"
            r"\n  'b' waits for 'a', which comes before it",
        ),
        ([A | {"after": "a"}], {}, "'a' waits for 'a'"),
        (
            [A | {"async": True}, B | {"async": True}],
            {"orders": [{"members": 2, "tasks": ["b", "a"]}]},
            r"ordered differently on two ranks.*\n  rank \d runs 'a' before 'b'\n  rank 2 runs 'b'"
            r" before 'a'|rank 2 runs 'b' before 'a'\n  rank 3 runs 'a' before 'b'",
        ),
        ([A | {"members": [[0, 1], [1, 2]]}], {}, ":2: task 'a': two groups overlap in rank 1"),
        ([A | {"members": "0-4"}], {}, "ranks 0 to 3, and no member 4"),
        ([A | {"members": ["0-1", "2-3"]}], {}, "could be one group or several"),
        ([A | {"members": []}], {}, r":2:\d+: a group has from 1"),
        ([A], {"layout": "tp=2,dp=3"}, "multiplies to 6 ranks, but a2:4 has 4"),
        ([A], {"ranks": 8}, "is for 8 ranks, but a2:4 has 4"),
        ([A | {"group": "dp"}], {}, "needs the job's `layout`"),
        ([A | {"group": "ep"}], {"layout": "tp=2,dp=2"}, 'no group "ep"; use one of tp, dp'),
        ([A | {"where": "dp=2"}], {"layout": "tp=2,dp=2"}, "the last is 1"),
        ([A, A], {}, ":3: task 'a': an earlier task has the same name"),
        ([A | {"after": ["c"]}], {}, "no task is named 'c'"),
        ([A | {"members": "0,1"}, B | {"members": "2,3", "after": "a"}], {}, "shares no rank"),
        ([A], {"orders": [{"tasks": ["a", "a"]}]}, "an order has 'a' twice"),
        ([A | {"algorithm": "allgather/ring"}], {}, "allgather/ring is allgather, not allreduce"),
        ([A | {"algorithm": "rnig"}], {}, "task 'a': .*rnig"),
        ([A | {"algorithm": "none.xml"}], {}, "task 'a': .*none.xml"),
        ([A | {"target": "ccu"}], {}, "task 'a': a2:4 has no CCU"),
        ([A | {"root": 1}], {}, "allreduce has no root"),
        ([A | {"algoritm": "ring"}], {}, "did you mean `algorithm`"),
        ([A | {"size": "big"}], {}, r":2:\d+: `size` must be a size"),
        ([A | {"compute": "1ms"}], {}, "exactly one of `call` and `compute`"),
        ([{"compute": 5}], {}, "a time with its unit"),
        ([{"compute": "-5us"}], {}, "a time with its unit"),
        ([{"compute": ["1us", "2us"]}], {}, "2 times for 4 ranks"),
        ([{"compute": "1us", "size": 8}], {}, "this is for a call"),
        ([SEND], {}, "needs `from` and `to`"),
        ([SEND | {"from": 1, "to": 1}], {}, "sends to itself"),
        ([SEND | {"from": 0, "to": 4}], {}, "position 4, but its group has 0 to 3"),
        ([], {}, "has no tasks"),
        ([A], {"version": 2}, "version 2, and this HCCLang reads only version 1"),
        ([A], {"format": None}, "a job file starts with"),
    ],
)
def test_a_bad_job_is_named_with_its_file(write, tasks, keys, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        hcclang.predict(job_file(write, *tasks, **keys), topology="a2:4")
    assert "job.json" in str(raised.value)


def test_what_does_not_go_with_a_job_is_refused(write):
    path = job_file(write, A)
    for verb, keys, cause in [
        (hcclang.predict, {"size": "1M"}, "--size is for one call"),
        (hcclang.predict, {"compute_before": "1ms"}, "a job has compute phases"),
        (hcclang.predict, {"html": path}, "job.json"),
        (hcclang.tune, {"measure": True}, "--measure is for one collective"),
        (hcclang.tune, {"sources": "allgather/ring"}, "serves none of the job's calls"),
        (hcclang.check, {}, "this is a job"),
    ]:
        with pytest.raises(UsageError, match=cause):
            verb(path, topology="a2:4", **keys)
    with pytest.raises(UsageError, match="on its own"):
        hcclang.predict([path, "allreduce/ring"], topology="a2:4")
    with pytest.raises(UsageError, match=r"^`size` must be a size"):
        Job().call("allreduce", "1 megabyte")


def test_a_file_means_the_same_as_users_save_it(write):
    loose = json.loads(FROZEN.read_text()) | {"version": "1", "ranks": "8.0", "note": "mine"}
    loose["tasks"][1] = {key.upper(): str(value) for key, value in loose["tasks"][1].items()}
    loose["tasks"][3] |= {"members": "4-7", "after": "hand over"}
    text = "\ufeff" + json.dumps(loose, indent=1, sort_keys=True).replace("\n", "\r\n")
    path = write("loose.json", text)
    assert Job.load(path).to_json() == FROZEN.read_text()
    assert '"note" means nothing here' in hcclang.predict(path).warnings[0]


def test_a_jobs_files_are_found_beside_it_wherever_it_is_written(tmp_path, examples, command):
    (tmp_path / "a").mkdir()
    (tmp_path / "b").mkdir()
    hcclang.compile("allreduce/mesh", tmp_path / "a/mesh.xml", topology="a2:2", target="aicpu")
    (tmp_path / "a/counts.txt").write_text("0 4000\n900 0\n")
    (tmp_path / "a/mine.py").write_text((examples / "all2allv_pairwise.py").read_text())
    tokens = {"call": "all2allv", "counts": "counts.txt", "algorithm": "mine.py"}
    tasks = [A | {"algorithm": "mesh.xml"}, tokens]
    (tmp_path / "a/job.json").write_text(json.dumps(HEAD | {"topology": "a2:2", "tasks": tasks}))
    tuned = command("tune", "a/job.json", "-o", "b/job.json", "--json")
    assert command("predict", "a/job.json", "--json")["time_us"] == tuned["before_us"]
    assert command("predict", "b/job.json", "--json")["time_us"] == tuned["time_us"]
    assert "../a/counts.txt" in (tmp_path / "b/job.json").read_text()


def test_a_call_runs_a_program_and_a_wrong_one_is_refused(tmp_path):
    with hcclang.HCCLANG("half", hcclang.AllGather(2)) as half:
        own = hcclang.chunkSlice(hcclang.chunkInit(0, "output"), 2)[0]
        hcclang.chunkCopy(hcclang.chunkInit(0, "input"), own)
    job = Job(layout="tp=2,dp=2")
    job.call("allgather", "1M", group="dp", algorithm=half)
    with pytest.raises(hcclang.CheckError):
        hcclang.predict(job, topology="a2:4")
    with pytest.raises(UsageError, match="cannot hold the program 'half'"):
        job.save(tmp_path / "job.json")


def test_the_options_place_a_job_and_replace_its_layout(write, command):
    job_file(write, A | {"group": "dp"}, layout="tp=2,dp=2")
    line = ["--topology", "a2:2x8", "--json"]

    def alone(*options):
        found = command("predict", "allreduce/hccl", "--size", "1M", *options, *line)
        return pytest.approx(found["results"][0]["time_us"])

    wider = command("predict", "job.json", "--layout", "tp=4,dp=4", *line)
    assert wider["time_us"] == alone("--layout", "tp=4,dp=4", "--group", "dp")
    placed = command("predict", "job.json", "--members", "0,1,8,9", *line)
    assert placed["time_us"] == alone("--members", "0,8", "--members", "1,9")


def test_the_page_and_the_trace_show_the_step(tmp_path):
    job, name = Job(layout="tp=2,dp=2"), "</script><b>&"
    job.compute(["1ms", "1ms", "1ms", "2ms"], name="forward")
    job.call("allreduce", "8M", group="dp", name=name, async_op=True)
    job.compute("50us", name="backward")
    page, trace = tmp_path / "page.html", tmp_path / "trace.json"
    step = hcclang.predict(job, topology="a2:4", html=page, trace=trace)

    assert name not in page.read_text()
    data = page.read_text().split('type="application/json">')[1].split("</script>")[0]
    _, summary, _, _, tasks, rows, _ = json.loads(data)
    assert name in dict(summary)["call to blame"]
    assert [task["isBlamed"] for task in tasks] == [False, True, False]
    assert [row[0] for row in rows] == ["critical path", "ranks 0, 2", "rank 1", "rank 3"]

    events = json.loads(trace.read_text())["traceEvents"]
    names = {
        (one["pid"], one.get("tid")): one["args"]["name"] for one in events if one["ph"] == "M"
    }
    slices = [one for one in events if one["ph"] == "X"]
    path = [one for one in slices if names[one["pid"], one["tid"]] == "critical path"]
    assert [(one["name"], one["args"]["rank"]) for one in path[:1]] == [("forward", 3)]
    assert sum(one["dur"] for one in path) == pytest.approx(step.time_us, abs=0.01)
    last = [one for one in slices if names[one["pid"], None] == "rank 3"]
    assert {one["name"]: one["ts"] for one in last} == {"forward": 0, name: 2000, "backward": 2000}


def contended(hidden=None, exposed=None):
    """A long call that compute hides, and that can take the links which a short one needs."""
    job = Job(layout="tp=4,dp=2")
    job.call("allgather", "256M", name="weights", algorithm=hidden, async_op=True)
    for _ in range(2):
        job.call("allgather", "32M", group="tp", algorithm=exposed)
    job.compute("3ms")
    return job


def test_tuning_finds_the_best_step_which_the_fastest_calls_do_not_give():
    names = [one.name for one in hcclang.list("allgather")]
    pairs = itertools.product(names, ["hccl", "mesh", "mesh-concur", "nhr-clos"])
    least = min(hcclang.predict(contended(*it), topology="950:2x4").time_us for it in pairs)
    tuning = hcclang.tune(contended(), topology="950:2x4")
    assert tuning.complete
    assert tuning.time_us <= least * 1.001
    assert tuning.time_us < min(tuning.fastest_alone_us, tuning.before_us) * 0.99
    assert hcclang.predict(tuning.job, topology="950:2x4").time_us == tuning.time_us


def test_tuning_keeps_a_batch_invariant_bundle(tmp_path):
    bundle, on = str(tmp_path / "invariant.json"), {"topology": "a2:2x4"}
    hcclang.tune("allreduce", output=bundle, size="16K", batch_invariant=True, **on)
    job = Job()
    job.call("allreduce", "64M", algorithm=bundle)
    assert hcclang.predict("allreduce/hccl", size="64M", **on).results[0].time_us < (
        hcclang.predict(job, **on).time_us * 0.9
    )
    tuning = hcclang.tune(job, **on)
    assert tuning.changes == ()
    assert "is batch-invariant" in "".join(tuning.step.warnings)


def test_a_relay_in_a_job_names_the_call_that_it_needs():
    for algorithm, is_named in [("rail", True), ("mesh", False), ("hccl", False)]:
        job = Job()
        job.call("all2allv", counts=[[4096] * 8] * 8, algorithm=algorithm)
        warnings = "".join(hcclang.predict(job, topology="a2:2x4").warnings)
        assert ("HcclAlltoAllVC" in warnings) == is_named


def test_tuning_picks_engines_and_keeps_what_it_cannot_improve():
    job = Job()
    job.call("allreduce", "16K", name="small")
    tuning = hcclang.tune(job, topology="a3:8", target="aiv,aicpu")
    assert [(one.name, one.target) for one in tuning.changes] == [("small", "aiv")]
    again = hcclang.tune(tuning.job, topology="a3:8")
    assert (again.changes, again.job.to_json()) == ((), tuning.job.to_json())
    hurried = hcclang.tune(job, topology="a3:8", budget=0)
    assert (hurried.complete, hurried.time_us) == (False, tuning.before_us)
