"""`--help` with the options under headings."""

from typing import Any

import click


def with_headings(headings: dict[str, str], rest: str) -> type[click.Command]:
    """Each heading has its options' long names, with spaces between. The others come last, under `rest`."""

    class WithHeadings(click.Command):
        def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
            options = (one for one in self.get_params(ctx) if isinstance(one, click.Option))
            records: dict[Any, Any] = {
                max(one.opts, key=len)[2:]: one.get_help_record(ctx) for one in options
            }
            sections = {
                title: [records.pop(name) for name in names.split()] for title, names in headings.items()
            }
            for title, rows in (sections | {rest: list(records.values())}).items():
                with formatter.section(title):
                    formatter.write_dl(rows)

    return WithHeadings
