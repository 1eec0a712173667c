"""A prompt that completes the names of messages and fields, and stays below whatever is printed."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.patch_stdout import patch_stdout

from ..schema.message import Message


class MessageCompleter(Completer):
    def __init__(self, classes: Sequence[type[Message]]) -> None:
        self.classes = {cls.__name__.lower(): cls for cls in classes}

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        *earlier, word = document.text_before_cursor.lstrip().split(" ")
        if not earlier:
            names = [cls.__name__ for cls in self.classes.values()]
        elif cls := self.classes.get(earlier[0].lower()):
            names = [f"{name}=" for name in cls.__struct_fields__ if f" {name}=" not in document.text]
        else:
            names = []
        return (Completion(name, -len(word)) for name in names if name.lower().startswith(word.lower()))


async def message_prompt(classes: Sequence[type[Message]]) -> AsyncIterator[str]:
    print(f"Messages: {', '.join(cls.__name__ for cls in classes)}. Tab completes; Ctrl-D leaves.")
    session = PromptSession[str]("> ", completer=MessageCompleter(classes), complete_while_typing=False)
    with patch_stdout(), suppress(EOFError, KeyboardInterrupt):
        while True:
            yield await session.prompt_async()
