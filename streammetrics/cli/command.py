"""How every command takes its options, and lists them in its help."""

from collections import Counter

import typer
from typer.core import TyperCommand

JOBS = {
    "Labels and scores": "label score class_scores predicted pos_label ignore_label positives "
    "total weight frequency_weights from_logits lower_is_better",
    "Labels that come apart or late": "labels id default_label delay capacity",
    "Segments and periods": "by bands slices max_segments time every span step",
    "Figures and thresholds": "metric threshold best min_precision min_recall cluster exact "
    "resolution",
    "Gates and alerts": "require min_rows reference",
    "Reading files": "skip_invalid no_header quotes encoding decimal time_format timezone",
    "Output": "as_json report markdown save output namespace",
    "Serving": "host port refresh",
}
OTHER = "Other options"


def job_of(option: str | None) -> str:
    return next((job for job, names in JOBS.items() if option in names.split()), OTHER)


class Command(TyperCommand):
    """Groups its options by job, and refuses one that is given twice and takes one value."""

    def parse_args(self, ctx: typer.Context, args: list[str]) -> list[str]:  # type: ignore[override]
        for given, times in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if times > 1 and not (given.multiple or getattr(given, "is_flag", False)):
                ctx.fail(f"{given.opts[0]} is given twice, and takes one value")
        return super().parse_args(ctx, args)

    def format_options(self, ctx, formatter) -> None:  # type: ignore[no-untyped-def]
        sections: dict[str, list[tuple[str, str]]] = {
            job: [] for job in ("Arguments", *JOBS, OTHER)
        }
        for each in self.get_params(ctx):
            if record := each.get_help_record(ctx):
                job = "Arguments" if each.param_type_name == "argument" else job_of(each.name)
                sections[job].append(record)
        for job in filter(sections.get, sections):
            with formatter.section(job):
                formatter.write_dl(sections[job])
