"""Keep several conversations going at once, so that one's wait is another's work."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from .conversation import Conversation, Waits
from .steps import Step
from .targets import Target

Job: TypeAlias = tuple[Conversation, Iterable[Step]]


def run(target: Target, jobs: Iterable[Job], concurrency: int = 1) -> Iterator[Conversation]:
    """Yields each conversation as it ends. The next job is taken only once there is room for it."""
    jobs = iter(jobs)
    active: dict[Conversation, Waits] = {}
    deadlines: dict[Conversation, float] = {}
    ready: list[Conversation] = []
    try:
        while True:
            for conversation in ready:
                try:
                    deadlines[conversation] = next(active[conversation])
                except StopIteration:
                    del active[conversation]
                    deadlines.pop(conversation, None)
                    yield conversation
            if len(active) < concurrency and (job := next(jobs, None)):
                active[job[0]], ready = job[0].play(job[1]), [job[0]]
                continue
            if not active:
                return
            links = [link for conversation in active for link in conversation.links.values()]
            target.poll(links, min(deadlines.values()) - target.now())
            now = target.now()
            ready = [
                conversation
                for conversation, deadline in deadlines.items()
                if deadline <= now or [link for link in conversation.links.values() if link.unread]
            ]
    finally:
        for conversation in active:
            conversation.hang_up()
