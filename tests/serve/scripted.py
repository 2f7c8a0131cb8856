"""A reciter that thinks, calls tools and uses their results."""

import json

from support.reciter import write_reciter

# The last character of the prompt chooses what is recited.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
Call these with <tool_call>{"name": NAME, "arguments": ARGUMENTS}</tool_call>: {{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is defined and not enable_thinking %}<think></think>{% else %}{{ "\n" }}{% endif %}
{%- if messages[-1].role == "tool" %}={% endif %}
{%- endif %}"""
THOUGHT, REMARK, CONCLUSION = "Two cities.", "Let me look.", "It is cold."


def write_caller(folder, calls):
    """It thinks, remarks and makes `calls`, which are (name, arguments). After a tool's result it concludes."""
    spelled = (json.dumps({"name": name, "arguments": arguments}) for name, arguments in calls)
    calling = "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in spelled)
    cuts = range(0, len(calling), 23)
    speech = ["Let me", " look.", *(calling[cut : cut + 23] for cut in cuts)]
    answers = {"\n": ["<think>", "Two", " cities.", "</think>", *speech], "=": ["It is", " cold."]}
    folder = write_reciter(folder, answers, TEMPLATE, max_position_embeddings=1 << 17)
    (folder / "generation_config.json").write_text('{"do_sample": false}')
    return folder
