"""Train and test many configs, and report which of their differences are more than noise."""

import argparse

from jsrdn.cli.display import print_data
from jsrdn.cli.progress import TerminalProgress, console
from jsrdn.cli.runs import WORK_DIRS
from jsrdn.config.loading import find_config
from jsrdn.datasets.sources import read_sources
from jsrdn.errors import UserError
from jsrdn.study.plan import make_plan
from jsrdn.study.report import REPORT, RESULTS, claim_work_dir, write_report
from jsrdn.study.running import Outcome, run_study
from jsrdn.study.runs import RunStore
from jsrdn.study.spec import load_study
from jsrdn.study.tables import write_results
from jsrdn.utils.files import locked


def run(args: argparse.Namespace) -> None:
    path = find_config(args.study)
    study = load_study(path)
    if args.gsd is not None:
        study.options["data.gsd"] = args.gsd
    plan = make_plan(study, path.parent, args.data, args.iters, args.seeds)
    for name, cause in plan.refused.items():
        console.print(f"{name}: cannot run. {cause}")
    if not plan.rows:
        raise UserError(f"No row of {args.study} can run. Correct them.")
    work_dir = args.work_dir or WORK_DIRS / f"study-{path.stem}"
    settings = [row.settings for row in plan.rows.values()]
    data = read_sources(settings[0].data, needs_boxes=any(each.model.detector for each in settings))
    claim_work_dir(work_dir)
    with locked(work_dir):
        print_data(data, settings[0].data)
        console.print(f"Work folder: {work_dir}")
        store = RunStore(plan, data, args.split, work_dir)

        def save(so_far: Outcome) -> None:
            write_results(work_dir / RESULTS, plan.study, so_far.results, {}, args.split)

        with TerminalProgress() as progress:
            outcome = run_study(store, save, progress)
        console.print(f"Trained {outcome.trained} of {len(plan.jobs)} runs. Writing the report.")
        findings, basis = write_report(store, outcome, work_dir)
        for finding in findings:
            claim, size = finding.claim, "" if finding.difference is None else f" {finding.difference:+.3g}"
            console.print(f"  {claim.row} over {claim.over}, {claim.metric}{size}: {finding.verdict}")
        if findings:
            console.print(basis)
        console.print(f"Results: {work_dir / RESULTS}, {work_dir / REPORT}")
    if outcome.failures:
        name, cause = next(iter(outcome.failures.items()))
        raise UserError(
            f"{len(outcome.failures)} failed, first '{name}': {cause}\n"
            "Mend that and repeat the command: finished runs are kept."
        )
