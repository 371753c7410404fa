"""Paired variants: the same problems, asked with one thing changed."""

from typing import Any

from labkit.errors import InputError
from mathprobe.problems.items import Items, Source, data_set, load_items, options
from mathprobe.problems.questions import FORMS, WORDINGS, Sample, make_sample


def vary(items: Source, form: str, *more: str) -> Items:
    """Ask every problem again with one thing changed. The forms are:

    - "plain": unchanged, to run beside the others, as in `vary("bank", "plain", "negated")`.
    - "rotated": every option moves to the next key, and the last to the first.
    - "negated": each noul asks whether the answer differs; its reference follows the question as asked.
    - "options_shown": each noul also lists all the options.
    - "answer_absent": the right option is left out, so there is one option fewer.
    - "en", "zh": in that language.

    Args:
        items: Anything that `load_items` reads, in the standard wording.
        form: A form from the list above.
        *more: Further forms.

    Returns:
        A data set with each problem in each form. Every variant has an id of its own. In its metadata,
        `base` is the id of its problem, and `origins` gives each option's key in that problem.

    Example:
        >>> [sample["id"] for sample in vary("five", "plain", "negated")["samples"]][4:6]
        ['five-5', 'five-1.negated']
    """
    forms = list(dict.fromkeys((form, *more)))
    if unknown := [name for name in forms if name not in (*FORMS, *WORDINGS)]:
        raise InputError(f"the form {unknown[0]!r} is not one of {', '.join([*FORMS, *WORDINGS])}")
    samples = load_items(items)["samples"]
    variants = [_variant(sample, name) for name in forms for sample in samples]
    return load_items(data_set(variants))


def _variant(sample: Sample, form: str) -> Sample:
    if form == "plain":
        return sample
    if form in WORDINGS:
        return translated(sample, form)
    texts, answer, metadata = _taken_apart(sample)
    keys = list(texts)
    origins = keys[-1:] + keys[:-1] if form == "rotated" else keys
    if form == "answer_absent":
        if answer is None or len(keys) < 3:
            raise InputError(f"{sample['id']}: answer_absent needs a known answer and at least 3 options")
        origins = [key for key in keys if key != answer]
    # The keys close up, since a gap in them would show where the answer was.
    moved = dict(zip(keys, origins, strict=False))
    slips = {option.key: option.slip for option in options(sample)}
    metadata |= {
        "form": form,
        "origins": moved,
        "slips": {key: slips[origin] for key, origin in moved.items() if slips[origin]},
    }
    return make_sample(
        f"{sample['id']}.{form}",
        sample["input"]["state"],
        {key: texts[origin] for key, origin in moved.items()},
        next((key for key, origin in moved.items() if origin == answer), None),
        metadata,
    )


def translated(sample: Sample, language: str) -> Sample:
    """Put a sample into another language.

    Args:
        sample: A plain sample, whose metadata holds the problem's `translations`.
        language: "en" or "zh".

    Returns:
        The sample in that language.
    """
    texts, answer, metadata = _taken_apart(sample)
    if metadata["language"] == language:
        return sample
    known = metadata.get("translations")
    if not isinstance(known, dict) or language not in known:
        raise InputError(f"{sample['id']}: its metadata has no translations.{language}")
    others = {**known, metadata["language"]: sample["input"]["state"]}
    problem = others.pop(language)
    # Translating back restores the base problem, and so its id.
    id = f"{sample['id']}.{language}" if sample["id"] == metadata["base"] else metadata["base"]
    return make_sample(id, problem, texts, answer, metadata | {"language": language, "translations": others})


def _taken_apart(sample: Sample) -> tuple[dict[str, str], str | None, dict[str, Any]]:
    """A sample's option texts, right key and metadata, provided that they rebuild it exactly."""
    found = options(sample)
    texts = {option.key: option.text for option in found}
    answer = next((option.key for option in found if option.correct), None)
    metadata = {"base": sample["id"], "form": "plain", **(sample.get("metadata") or {})}
    if metadata["form"] != "plain":
        raise InputError(
            f"{sample['id']}: only a plain problem can be varied, and this is {metadata['form']!r}"
        )
    for language in WORDINGS:
        rebuilt = make_sample("", sample["input"]["state"], texts, answer, {"language": language})
        if rebuilt["input"] == sample["input"]:
            return texts, answer, metadata | {"language": language}
    raise InputError(
        f"{sample['id']}: its questions have their own wording, so a variant would differ from it in more "
        "than one thing. Load the problems from a CSV or a DataFrame to give them the standard wording."
    )
