"""The parts of `emulate`: building a project, running its ranks, and wording the findings."""
