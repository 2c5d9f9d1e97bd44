"""`dead-letters`."""

from typing import Annotated

from typer import Argument, Exit, Option

from gpubatch.aws.cloudformation import Stacks
from gpubatch.aws.dead_letters import DeadLetters
from gpubatch.client.settings import find_stack
from gpubatch.domain.alerts.dead_letters import HANDLED_BY, DeadLetter
from gpubatch.domain.base.errors import Invalid, NotFound
from gpubatch.domain.base.wording import counted
from gpubatch_cli.errors import ERROR
from gpubatch_cli.options import Json, Target
from gpubatch_cli.output import hint, say, show_json, show_table
from gpubatch_cli.views.words import ago, shortened

MAX_LETTERS = 1000


def dead_letters(
    target: Target,
    letter_id: Annotated[
        str | None, Argument(metavar="[ID]", help="Only this one; the start of its id will do.")
    ] = None,
    replay: Annotated[bool, Option("--replay", help="Hand them to their functions again.")] = False,
    discard: Annotated[bool, Option("--discard", help="Delete the one named, for good.")] = False,
    as_json: Json = False,
) -> None:
    """List the uploads, schedules and Batch events that could not be handled, or replay them.

    A replay never makes a second job, and an event that fails again is kept. It needs your own
    permission to read the queue and to invoke the functions.

    Examples:
        gpubatch dead-letters
        gpubatch dead-letters --replay
        gpubatch dead-letters 5c1e --discard
    """
    if discard and (replay or not letter_id):
        raise Invalid.at("--discard", "takes the id of one dead letter, and no --replay")
    aws = target.aws()
    stack = find_stack(aws, target.stack_name)
    queue = DeadLetters(aws, stack.outputs["DeadLetterQueue"])
    with queue.taken(MAX_LETTERS) as taken:
        letters = [letter for letter in taken if letter.id.startswith(letter_id or "")]
        if letter_id and len(letters) != 1:
            raise NotFound(f"{counted(len(letters), 'dead letter')} match {letter_id}; give the id of one.")
        left = letters
        if discard:
            queue.remove(letters[0])
            left = []
        elif replay and letters:
            functions = {name: resource.id for name, resource in Stacks(aws).resources(stack).items()}
            left = [kept for letter in letters if (kept := _replay(queue, letter, functions))]

    if replay or discard:
        say(f"{'Replayed' if replay else 'Discarded'} {counted(len(letters) - len(left), 'event')}.")
    if as_json:
        show_json({"dead_letters": [letter.model_dump(mode="json") for letter in left]})
    elif left:
        rows = [
            (one.id[:8], ago(one.at), one.kind, one.about, shortened(one.error or "", 120)) for one in left
        ]
        show_table(("ID", "SINCE", "KIND", "EVENT", "ERROR"), rows)
        hint("Once the cause is fixed", f"gpubatch dead-letters --replay{target.flags}")
    elif not (replay or discard):
        say("There are no dead letters.")
    if len(taken) == MAX_LETTERS:
        say(f"There may be more: {MAX_LETTERS:,} are taken at a time.")
    if replay and left:
        raise Exit(ERROR)


def _replay(queue: DeadLetters, letter: DeadLetter, functions: dict[str, str]) -> DeadLetter | None:
    """The dead letter with its new error, or None if it was handled."""
    if letter.kind not in HANDLED_BY:
        return letter.but(error="No function takes such an event. Read it with --json, then --discard it.")
    if error := queue.replay(letter, functions[HANDLED_BY[letter.kind]]):
        return letter.but(error=error)
    queue.remove(letter)
    return None
