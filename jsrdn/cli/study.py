"""Train and test many configs, and report which of their differences are more than noise."""

import argparse
from pathlib import Path

from jsrdn.cli.options import DATA_HELP, add_gsd_argument, positive_int
from jsrdn.cli.train import WORK_DIRS
from jsrdn.errors import UserError
from jsrdn.files import locked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="a study file, or the name of a packaged one")
    parser.add_argument("--data", metavar="DIR", help=f"{DATA_HELP} (default: the configs')")
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="default: work_dirs/study-<name>")
    parser.add_argument("--iters", type=positive_int, metavar="N", help="rescale every schedule to N steps")
    parser.add_argument("--seeds", type=positive_int, metavar="N", help="run every row under N seeds")
    add_gsd_argument(parser)
    parser.add_argument("--split", choices=["val", "test"], default="test", help="default: test")


def run(args: argparse.Namespace) -> None:
    from jsrdn.cli.display import console, print_data
    from jsrdn.cli.progress import progress_bar
    from jsrdn.cli.study_display import StudyProgress, print_findings
    from jsrdn.config import find_config
    from jsrdn.datasets.readers import read_data
    from jsrdn.study.plan import make_plan
    from jsrdn.study.report import REPORT, RESULTS, claim_work_dir, write_report
    from jsrdn.study.running import Outcome, run_study
    from jsrdn.study.runs import RunStore
    from jsrdn.study.spec import load_study
    from jsrdn.study.tables import write_results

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
    data = read_data(settings[0].data, needs_boxes=any(each.model.detector for each in settings))
    claim_work_dir(work_dir)
    with locked(work_dir):
        print_data(data, settings[0].data)
        console.print(f"Work folder: {work_dir}")
        store = RunStore(plan, data, args.split, work_dir, console.print)

        def save(so_far: Outcome) -> None:
            write_results(work_dir / RESULTS, plan.study, so_far.results, {}, args.split)

        with progress_bar() as progress:
            outcome = run_study(store, StudyProgress(progress, plan), save)
        console.print(f"Trained {outcome.trained} of {len(plan.jobs)} runs. Writing the report.")
        print_findings(*write_report(store, outcome, work_dir))
        console.print(f"Results: {work_dir / RESULTS}, {work_dir / REPORT}")
    if outcome.failures:
        name, cause = next(iter(outcome.failures.items()))
        raise UserError(
            f"{len(outcome.failures)} failed, first '{name}': {cause}\n"
            "Mend that and repeat the command: finished runs are kept."
        )
