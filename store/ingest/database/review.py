"""What the user should know of the schema that is proposed for a database."""

from dataclasses import dataclass, field

from dglsamp.store.ingest.schema import Schema
from dglsamp.store.workspace import Workspace


@dataclass
class Review:
    remarks: dict[str, dict[str, bool]] = field(default_factory=dict)  # table: text: whether it is a guess
    not_read: list[str] = field(default_factory=list)
    proposal: Schema | None = None  # as it was before ingest completed it

    def remark(self, table: str, text: str, is_guess: bool = True) -> None:
        self.remarks.setdefault(table, {})[text] = is_guess

    def leave_out(self, table: str, why: str, is_guess: bool = True) -> None:
        self.remarks[table] = {f"left out. {why}": is_guess}
        self.not_read.append(table)

    def clear(self) -> None:
        self.remarks, self.not_read = {}, []

    def lines(self, prefix: str = "", only_guesses: bool = False) -> list[str]:
        """No name can break a line, and so end a comment."""
        return [
            prefix + "".join(letter if letter.isprintable() else " " for letter in f"{table}: {text}")
            for table, texts in sorted(self.remarks.items())
            for text, is_guess in texts.items()
            if is_guess or not only_guesses
        ]

    def comments(self) -> str:
        """For the top of the draft."""
        return "\n".join(["# To review:", *self.lines("# "), ""]) if self.remarks else ""

    def summarise(self, work: Workspace) -> None:
        work.summary["not_read"] += self.not_read
        for line in self.lines():
            work.note(line)
