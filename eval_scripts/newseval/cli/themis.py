"""Rate any texts on any criterion, with Themis or another judge, and compare the ratings with people's."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from ..messages import UserError, notice
from . import flags
from .flags import adder, number, path, positive, switch

if TYPE_CHECKING:
    from ..config import Settings
    from ..workflows.themis import Rater, Written


def add_flags(parser: ArgumentParser) -> None:
    judge = "the judge: Themis, a name from the config, a hub id, a folder, or any id with --base_url"
    adder(parser)("--model -m --model_name NAME", judge)
    flags.add_endpoint(parser)
    add = adder(parser, "rating sample files")
    samples = "a folder of sample files, or one file; default: the installed sets, else the starter set"
    add("--test_dir -i DIR", samples, path)
    add("--output_dir -o DIR", "default: output/<model>/themis", path)
    compare = "compare with each sample's human_rating; default: False"
    add("--correlation -c True|False", compare, switch, nargs="?", const=True, default=False)
    add = adder(parser, "rating a finished run")
    add("--run RUN", "the name or folder of the run whose written answers to rate")
    add("--aspect TEXT", 'a criterion, as "Name: what it means"; repeatable', action="append")
    test = "rate each text also damaged, padded and pleading, and say what the judge misses; needs no labels"
    adder(parser, "testing the judge")("--perturb", test)
    add = adder(parser, "sampling")
    add("--weighted", "score a rating by its expectation over the judge's probabilities for 1 to 5")
    add("--max_new_tokens -mx N", "default: 2048", positive, default=2048)
    add("--temperature -t", "default: 0", number(float, 0), default=0.0)
    draws = "ratings of each text, which are averaged; default: 1"
    add("--sampling_n -n N", draws, number(int, 1, 1000), default=1)
    add("--seed", "for sampling, damage and the bootstrap", number(int, 0, 2**31 - 1))
    add("--limit N", "only N texts, spread over files or parts", positive)
    flags.add_thinking(parser)
    flags.add_asking(parser)
    flags.add_engine(parser, short_flags=True)
    adder(parser)("--no_vllm", "run on transformers even where vLLM works")


def run(args: Namespace, settings: Settings) -> int:
    from ..benchmarks.themis import files
    from ..workflows.themis import find_written

    aspects = [aspect.strip() for aspect in args.aspect or ()]
    _check_flags(args, aspects)
    if args.run is None:
        sets = files.load(args.test_dir or files.default_folder(settings), args.correlation, args.limit)
        rater = _rater(args, settings, [])
        if args.perturb:
            return 0 if rater.perturb([*sets.values()], args.output_dir, aspects) else 1
        return 0 if rater.rate_files(sets, args.output_dir, args.correlation) else 1
    models = find_written(settings, args.run, args.limit)
    written = [part for parts in models for part in parts]
    rater = _rater(args, settings, written)
    if args.perturb:
        answers = [part.answers for part in written if part.answers.samples]
        return 0 if rater.perturb(answers, args.output_dir, aspects) else 1
    finished = [rater.rate_answers(parts, aspects) for parts in models]
    return 0 if all(finished) else 1


def _check_flags(args: Namespace, aspects: list[str]) -> None:
    if args.vllm and args.no_vllm:
        raise UserError("--vllm and --no_vllm contradict each other. Leave one out.")
    if args.run is not None:
        for flag in ("test_dir",) if args.perturb else ("test_dir", "output_dir", "correlation"):
            if getattr(args, flag):
                raise UserError(f"--{flag} is for sample files, and does not go with --run. Leave one out.")
        if not args.run.strip():
            raise UserError("--run is empty. Give a run's name or folder.")
    if args.perturb:
        if args.correlation:
            raise UserError(
                "--perturb needs no labels, and does not go with --correlation. Run one after the other."
            )
        if not all(aspects):
            raise UserError('--aspect is empty. Give a criterion, such as "Fluency: Does it read well?"')
    elif args.run is None and aspects:
        raise UserError(
            "--aspect goes with --run or --perturb. In a sample file, each sample has its own aspect."
        )
    elif args.run is not None and not (aspects and all(aspects)):
        raise UserError('--run needs a criterion, such as --aspect "House style: Short, active sentences."')


def _rater(args: Namespace, settings: Settings, written: list[Written]) -> Rater:
    from ..benchmarks.themis.rating import Method, resolve
    from ..models import candidates
    from ..models.base import Sampling
    from ..workflows.remedies import guarded
    from ..workflows.themis import Rater, brings_new_texts
    from . import choices

    name = args.model or choices.default_model(settings, "default_judge")
    spec = choices.model_spec(args, name if args.base_url else resolve(name, settings))
    model = candidates(spec, settings)[0]
    if not args.model and brings_new_texts(settings, args.test_dir, written, model.endpoint):
        spec = guarded(spec, ("default_judge",), "model", [], args.typed, settings)
    if model.local and not (args.vllm or args.no_vllm):
        from ..models.local import vllm_usable

        spec = replace(spec, engine=replace(spec.engine, vllm=vllm_usable()))
    if args.sampling_n > 1 and not args.temperature:
        notice(
            f"At temperature 0, the {args.sampling_n} ratings of a text will be much the same, and each is "
            "paid for. Add --temperature 0.9 to make them differ, or leave out --sampling_n."
        )
    sampling = Sampling(args.temperature, max_new_tokens=args.max_new_tokens, seed=args.seed)
    method = Method(sampling, args.sampling_n, args.weighted)
    return Rater(name, spec, settings, method, choices.policy(args), args.dry_run)
