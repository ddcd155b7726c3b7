"""`run_lm_eval`: only the documents that are needed, in lm-evaluation-harness."""

from collections.abc import Iterable
from typing import Any

from jirt.analysis.scoring.scores import Scores
from jirt.analysis.verdicts.versus import Versus
from jirt.data.scales import Range
from jirt.harness import extras
from jirt.harness.lm_eval_answers import Answers, checked_output
from jirt.harness.plans import Plan
from jirt.io.options import Options
from jirt.posterior.result import Posterior
from jirt.support.errors import check_count
from jirt.support.files import PathLike
from jirt.support.text import counted


def run_lm_eval(
    lm: Any,
    tasks: Any,
    post: Posterior | None = None,
    *,
    precision: float | None = None,
    budget: int | None = None,
    rival: str | None = None,
    baseline: Any = None,
    margin: float = 0.0,
    batch: int | None = None,
    metric: str | None = None,
    filter: str | list[str] | None = None,
    exclude: Iterable[object] = (),
    scale: Range | None = None,
    subject: str | None = None,
    output: PathLike | None = None,
    seed: int = 0,
    prob: float = 0.95,
    **options: Any,
) -> Scores | Versus:
    """Ask a loaded model the documents that a fit or a baseline calls for, a batch at a time.

    Each document is asked once, with the prompt that a full run would give it. The questions, the
    metrics and their scales are checked before the model gets a request.

    Parameters
    ----------
    lm
        A model of lm-evaluation-harness, such as ``HFLM(pretrained=...)``.
    tasks
        Names of tasks, groups or tags; loaded tasks; or the result of ``TaskManager.load``.
    post, precision, budget, rival
        A fit, and when to stop, as in `jirt.AdaptiveTest`.
    baseline, margin
        In place of a fit: one earlier run's logs or `Responses`, to compare with until the verdict
        is clear, as in `jirt.versus`.
    batch
        How many documents to choose at a time. By default 8, or what the model takes at once if
        that is more; 32 where it finds its batch size by itself.
    metric, filter
        As in `jirt.read`. By default those of the fit or the baseline.
    exclude
        Items never to ask.
    scale
        The least and the greatest possible score of a baseline. Scores from 0 to 1 need none.
    subject
        The name in the result. By default the model's.
    output
        A new table, such as ``answers.csv``, that holds the scores so far after every batch.
    seed
        Of jirt's choices. lm-eval's seeds keep their own names.
    **options
        ``include_path``, and these of ``lm_eval.simple_evaluate``, with its defaults:
        ``task_manager``, ``num_fewshot``, ``gen_kwargs``, ``system_instruction``,
        ``apply_chat_template``, ``fewshot_as_multiturn``, ``confirm_run_unsafe_code``,
        ``random_seed``, ``numpy_random_seed``, ``torch_random_seed`` and ``fewshot_random_seed``.

    Returns
    -------
    Scores, or with a `baseline`, Versus
        Its ``diagnostics`` have the ``batch``, the ``reason`` for stopping, and the ``responses``,
        which `jirt.update` takes. If a batch fails or is interrupted, the exception has the
        ``responses`` so far, and names a file that holds them.
    """
    extras.require("lm_eval")
    from jirt.harness import lm_eval_run, lm_eval_tasks

    lm_eval_run.check_model(lm)
    batch = lm_eval_run.usual_batch(lm) if batch is None else batch
    check_count("batch", batch)
    settings, path = lm_eval_tasks.Settings.of(options), checked_output(output)
    loaded = lm_eval_tasks.load(tasks, settings)
    plan = Plan(
        "lm-eval",
        {name: task.digests() for name, task in loaded.items()},
        post,
        baseline=baseline,
        precision=precision,
        budget=budget,
        rival=rival,
        margin=margin,
        metric=metric,
        exclude=exclude,
        scale=scale,
        seed=seed,
        prob=prob,
        read={"filter": filter},
    )
    run = lm_eval_run.Run(lm, loaded, settings, plan, Options(filter=filter).filter or [])  # type: ignore[arg-type]
    test = plan.start(lm_eval_run.name_of(lm) if subject is None else subject)
    answers = Answers(plan.reference.parts, test.state()["options"]["subject"], path)
    try:
        run.finish(test, batch, answers)
        result = test.result()
    except BaseException as error:
        answers.rescue(error)
        raise
    note = f"lm-eval ran {counted(len(test.items), 'document')}, in batches of {batch:,}."
    if isinstance(result, Versus):
        result._wording.plain.notes.append(note)
    else:
        result._findings.append(note)
    result._diagnostics |= {
        "batch": int(batch),
        "reason": test.reason,
        "responses": answers.responses(test),
    }
    return result
