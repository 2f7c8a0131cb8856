"""Prompts of three kinds, most of them made from the documentation and code that come with Python."""

import colorsys
import heapq
import json
import re
import string
from inspect import getsource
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


_SETTINGS = {
    "server": {"host": "localhost", "port": 8080, "timeout_seconds": 30, "compression": False},
    "logging": {"level": "info", "file": "service.log", "rotate_daily": True, "keep_days": 14},
    "database": {"name": "orders", "pool_size": 5, "read_only": False},
}
_QUERY = """SELECT customers.name, SUM(orders.total) AS spent
FROM customers
JOIN orders ON orders.customer_id = customers.id
WHERE orders.placed_on >= '2020-01-01' AND orders.status = 'paid'
GROUP BY customers.name
ORDER BY spent DESC
LIMIT 10;"""
_NOTICE = (
    "The library will be closed on Monday while the heating is repaired. Books that are due on Monday may be "
    "returned the day after without a fine. The reading room and the children's corner open again at nine, but the "
    "computers on the second floor stay switched off until the end of the week. We are sorry for the trouble."
)

WORD_SWAPS = tuple(
    f'{_passage(topic, 110)}\n\nCopy the text above, word for word, but write "{new}" in place of "{old}".'
    for topic, old, new in _SUBJECTS
)
EDITS = (
    f"Fix the spelling mistakes in this text:\n\n{_passage('while', 80).replace('expression', 'expresion')}",
    f"Correct the grammar, and change nothing else:\n\n{_passage('break', 80).replace(' is ', ' are ')}",
    f"{_passage('return', 80)}\n\nRepeat this text with single quotes in place of the double ones.",
    f"Put each sentence of this text on a line of its own, as a numbered list:\n\n{_passage('global', 80)}",
    f"Rename the variable maxc to brightest in this function:\n\n{getsource(colorsys.rgb_to_hsv)}",
    f"Add type hints to this function:\n\n{getsource(string.capwords)}",
    f"Remove the comments from this code:\n\n{getsource(vars(heapq)['_siftdown'])}",
    f"Set the port to 9090 and the level to debug, and give back the whole file:\n\n{json.dumps(_SETTINGS, indent=2)}",
    f"Change this query to show 25 customers, and to count refunded orders instead of paid ones:\n\n{_QUERY}",
    f"The repair has moved to Thursday. Update this notice:\n\n{_NOTICE}",
)
TERMS = tuple(
    f'{_passage(topic, 160)}\n\nAccording to this text, what is there to know about the term "{word}"?'
    for topic, word, _ in _SUBJECTS
)
QUESTIONS = tuple(
    f"Answer from this document.\n\n{_passage(topic, 160)}\n\n{question}"
    for topic, question in (
        ("booleans", "Which values count as false?"),
        ("del", "What happens when a name is deleted?"),
        ("global", "Where may the names in a global statement not be used?"),
        ("assert", "What does optimization do to assert statements?"),
        ("integers", "List the rules for underscores and leading zeros."),
        ("identifiers", "Is a name with an accented letter allowed, and how is it compared?"),
        ("return", "Explain how return behaves in generators."),
        ("shifting", "How are the two shifts defined?"),
        ("naming", "When is a variable local, and when is it global?"),
        ("raise", "Summarize it in three sentences."),
    )
)
