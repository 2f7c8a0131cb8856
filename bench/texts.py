"""Prompts of three kinds, made from documentation that comes with Python."""

import re
from pydoc_data.topics import topics

# A topic, a word in its first paragraphs, and a word to put in its place.
_SUBJECTS = (
    ("objects", "object", "thing"),
    ("execmodel", "block", "section"),
    ("exceptions", "exception", "error"),
    ("import", "module", "package"),
    ("debugger", "debugger", "tool"),
    ("context-managers", "manager", "handler"),
    ("assignment", "target", "destination"),
    ("function", "function", "procedure"),
    ("class", "class", "type"),
    ("typesmapping", "mapping", "table"),
)

OPEN_CHAT = (
    "Why is the sky blue?",
    "Write a short story about a lighthouse keeper.",
    "What should I cook tonight with rice and two eggs?",
    "Explain inflation to a ten-year-old.",
    "Give me advice for my first marathon.",
    "How do vaccines work?",
    "Write a poem about autumn rain.",
    "What caused the fall of the Roman Empire?",
    "Plan a weekend in Lisbon for me.",
    "Is it better to rent or to buy a home?",
)


def _passage(topic: str, words: int) -> str:
    paragraphs = (" ".join(each.split()) for each in topics[topic].split("\n\n") if not each.startswith(" "))
    text = " ".join(each for each in paragraphs if each.endswith(".") and "***" not in each)
    return re.sub(r"(?<=\.) [^.]*$", "", " ".join(text.split()[:words]))


EDITS = tuple(
    f'{_passage(topic, 110)}\n\nCopy the text above, word for word, but write "{new}" in place of "{old}".'
    for topic, old, new in _SUBJECTS
)
QUESTIONS = tuple(
    f'{_passage(topic, 160)}\n\nAccording to this text, what is there to know about the term "{word}"?'
    for topic, word, _ in _SUBJECTS
)
