"""A tour: from a Python file to a proved, emulated operator and a run on real processes."""

import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

RING = Path(__file__).with_name("allreduce_ring.py")
FOLDER = Path("build", "demo")
CLUSTER = "--topology 950:2x4 --target ccu"
WIDTH = 100


class Step(NamedTuple):
    title: str
    story: str
    commands: list[str]
    status: int = 0


STEPS = [
    Step(
        "Write",
        "An AllReduce round a ring. It names no count, data type or operator: it serves them all.",
        ["cat ring.py"],
    ),
    Step(
        "Prove",
        "The proof covers every size and every timing of the ranks. Then it runs on numbers.",
        ["hcclang simulate ring.py --ranks 64 --dtype bf16"],
    ),
    Step(
        "Make a mistake",
        "hasty.py is the same ring, but stops one step early. The message has the line, and what "
        "is missing where.",
        ["hcclang check hasty.py --ranks 64"],
        status=1,
    ),
    Step(
        "Compare",
        "How would the ring fare on two Ascend 950 servers of four, beside HCCL's own choice? "
        "These times are predicted by a model of the links.",
        [
            f"hcclang predict ring.py allreduce/hccl allreduce/mesh {CLUSTER} "
            "--size 64K,512M --html times.html"
        ],
    ),
    Step(
        "Synthesize",
        "No algorithm can beat the bound, but one may come closer than these. Search for it.",
        [f"hcclang synthesize allreduce {CLUSTER} --size 512M -o found.xml"],
    ),
    Step(
        "Generate",
        "What was found becomes a custom HCCL operator, in C++, for the Ascend 950's CCU engine.",
        [f"hcclang generate found.xml {CLUSTER} --out-of-place --force -o found"],
    ),
    Step(
        "Emulate",
        "The C++ is built and run without an NPU, and what it does is proved and timed anew: "
        "first with data, then at full size without. The build takes a while.",
        ["hcclang emulate found --size 1M", "hcclang emulate found --size 512M --no-data"],
    ),
    Step(
        "Run",
        "The ring of step 1, on real processes of this host. Only these times are measured.",
        ["hcclang bench ring.py --ranks 2 --size 8,64K,16M"],
    ),
]


def run(command: str) -> int:
    program, *arguments = shlex.split(command)
    line = [sys.executable, "-m", program] if program == "hcclang" else [program]
    print(f"\n$ {command}", flush=True)
    return subprocess.run([*line, *arguments], cwd=FOLDER).returncode


def tour(steps: list[Step]) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(RING, FOLDER / "ring.py")
    hasty = RING.read_text().replace("range(2 * (ranks - 1))", "range(2 * ranks - 3)")
    (FOLDER / "hasty.py").write_text(hasty)
    for nth, step in enumerate(steps, 1):
        print()
        print(f"== {nth}. {step.title} ".ljust(WIDTH, "="))
        print(textwrap.fill(step.story, WIDTH))
        for command in step.commands:
            if run(command) != step.status:
                sys.exit(f"The tour stops here: `{command}` did not end as it should.")
    print(f"\nAll files are in {FOLDER}. Open times.html in a browser or, after")
    print("`source .venv/bin/activate`, repeat a command there. Next, read docs/tutorial.md.")


if __name__ == "__main__":
    try:
        tour(STEPS)
    except KeyboardInterrupt:
        sys.exit(130)
