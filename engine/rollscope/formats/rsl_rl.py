"""The place of a format that is not read yet."""

from rollscope.checkpoints.format import Format, Found, Reading
from rollscope.checkpoints.questions import Questions
from rollscope.files.bundle import Bundle


class Unread(Format):
    name = title = upload = "rsl_rl"

    def find(self, bundle: Bundle) -> list[Found]:
        return []

    def read(self, bundle: Bundle, questions: Questions) -> Reading:
        raise NotImplementedError


FORMAT = Unread()
