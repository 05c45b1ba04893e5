from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python, text_editor


@task
def count() -> Task:
    return Task(
        dataset=[Sample("How many lines has notes.txt?", target="2", files={"notes.txt": "one\ntwo\n"})],
        solver=[use_tools(bash(), python(), text_editor()), generate()],
        scorer=includes(),
        sandbox="leash",
    )
