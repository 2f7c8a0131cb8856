"""The ways in which models mark their thinking, which comes before the answer."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Thinking:
    opener: str
    closer: str
    closing: str  # the closer with the white space that the model is used to, for when it is written for the model
    always: bool = False  # the template has no switch, so only an empty thought in the prompt turns it off
    answer_tags: tuple[str, ...] = ()  # an opening and a closing one, around the answer that follows a thought

    def is_in(self, template: str) -> bool:
        return all(marker in template for marker in (self.opener, *self.answer_tags))

    def turned_off(self, prompt: str) -> str:
        if prompt.rstrip().endswith(self.opener):
            return prompt + self.closing
        return prompt + self.opener + self.closing if self.always else prompt


USUAL = Thinking("<think>", "</think>", "\n</think>\n\n")
STYLES = (
    Thinking("<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|end|><|start|>assistant", always=True),
    Thinking("<|channel>thought", "<channel|>", "\n<channel|>"),
    Thinking("[THINK]", "[/THINK]", "[/THINK]"),
    replace(USUAL, answer_tags=("<response>", "</response>")),
    USUAL,
)
