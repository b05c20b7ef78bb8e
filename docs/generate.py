"""Write the reference's lists from the catalog and the commands: ``python docs/generate.py``."""

import re
from pathlib import Path

import typer

from streammetrics.cli.command import JOBS, OTHER, job_of
from streammetrics.cli.commands import app
from streammetrics.readouts import catalog

REFERENCE = Path(__file__).parent / "reference"
# A read-out that is not here goes by its title.
DEFINITIONS = {
    "roc_auc": "The chance that a positive outranks a negative, ties counting half. A partial area "
    "is standardised so that chance is 0.5.",
    "average_precision": "The mean precision at the positives' scores",
    "accuracy": "(TP + TN) / all",
    "precision": "TP / (TP + FP)",
    "recall": "TP / (TP + FN)",
    "f1": "2TP / (2TP + FP + FN)",
    "threshold": "The one at which rates are read",
    "prevalence": "The share of positives",
    "iou": "TP / (TP + FP + FN)",
    "fpr": "FP / (FP + TN)",
    "mcc": "Matthews correlation",
    "kappa": "Cohen's kappa",
    "balanced_accuracy": "The mean of the classes' recalls",
    "gini": "Twice the AUC, less 1",
    "partial_auc": "The partial area, not standardised",
    "ks": "The largest gap between TPR and FPR",
    "break_even": "Where precision equals recall, interpolated",
    "equal_error_rate": "Where FPR equals FNR, interpolated",
    "brier": "The mean squared error",
    "log_loss": "The mean negative log-likelihood, in nats",
    "normalized_entropy": "Log loss over that of always predicting the prevalence",
    "calibration_error": "The calibration curve's mean distance from the diagonal",
    "calibration_ratio": "Predicted over observed positives",
    "miscalibration": "What isotonic recalibration would take off the Brier score (CORP)",
    "discrimination": "By how much that then beats predicting the prevalence",
    **dict.fromkeys(("tp", "fp", "fn", "tn"), "The counts"),
    "cost": "The cost per row. `prevalence` restates it, as a detection cost does.",
    "min_cost": "That at the best threshold",
    "net_benefit": "(TP - FP * t / (1 - t)) / all, where the threshold t is a probability",
    **dict.fromkeys(("ndcg", "mrr", "hit_rate"), "Of the rows as one ranked list"),
    "aurc": "The mean error rate among the k surest rows, over all k",
    "subset_accuracy": "The share of rows that are wholly right",
    **dict.fromkeys(("specificity", "tnr"), "TN / (TN + FP)"),
    "tpr": "Recall",
    "fnr": "FN / (FN + TP)",
    "npv": "TN / (TN + FN)",
    "youden": "TPR - FPR",
    "lift": "Precision over prevalence",
    **dict.fromkeys(("roc_auc_low", "roc_auc_high"), "The AUC's bounds"),
    **dict.fromkeys(("average_precision_low", "average_precision_high"), "Its bounds"),
    **dict.fromkeys(("roc_auc_score_low", "roc_auc_score_high"), "A binary AUC's interval"),
}


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def code(words):
    return ", ".join(f"`{word}`" for word in words)


def readouts():
    rows = {}
    for name, line in catalog.CATALOG.items():
        only = f" ({line.tasks[0]})" * ("binary" not in line.tasks)
        own = [each for each in line.arguments if each not in ("threshold", "average")]
        rows.setdefault((DEFINITIONS.get(name, line.title) + only, code(own)), []).append(name)
    return table(["Name", "Meaning", "Arguments"], [[code(v), *key] for key, v in rows.items()])


def options():
    jobs = {job: {} for job in (*JOBS, OTHER)}
    for name, command in typer.main.get_command(app).commands.items():
        for each in (each for each in command.params if each.param_type_name == "option"):
            spelled = " ".join(
                filter(None, ["/".join(each.opts + each.secondary_opts), each.metavar])
            )
            default = f" Default: {each.default}" * bool(each.default)
            jobs[job_of(each.name)].setdefault((spelled, each.help + default), []).append(name)
    rows = {
        job: [[code([option]), ", ".join(used), about] for (option, about), used in found.items()]
        for job, found in jobs.items()
    }
    return "\n".join(
        f"### {job}\n\n{table(['Option', 'Of', 'Meaning'], rows[job])}" for job in rows
    )


def commands():
    found = typer.main.get_command(app).commands
    return table(["Command", "Job"], [[code([n]), c.help.split("\n")[0]] for n, c in found.items()])


def rewritten(page):
    def block(old):
        made = {each.__name__: each for each in (readouts, options, commands)}[old[1]]()
        return f"<!-- generated: {old[1]} -->\n\n{made}\n<!-- end -->"

    return re.sub(r"(?s)<!-- generated: (\w+) -->.*?<!-- end -->", block, page)


if __name__ == "__main__":
    for path in REFERENCE.glob("*.md"):
        path.write_text(rewritten(path.read_text()))
