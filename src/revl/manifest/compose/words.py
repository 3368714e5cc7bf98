"""Splits a `command` as Compose does. No shell is involved, and an operator ends the command."""


def split_words(command: str) -> tuple[str, ...]:
    words: list[str] = []
    word: str | None = None
    quote = ""  # what closes the open quote or substitution
    characters = iter(command)
    for character in characters:
        if character == "\\" and quote != "'":
            character = next(characters, "")
            if not character:
                raise ValueError("it ends in a backslash")
            character = {"n": "\n", "t": "\t"}.get(character, character)
        elif quote:
            if character == quote:
                character = character.strip("'\"")
                quote = ""
        elif character in " \t\r\n":
            if word is not None:
                words.append(word)
            word = None
            continue
        elif character in "'\"":
            quote, character = character, ""
        elif character == "`":
            quote = "`"
        elif character == "(" and word and word.endswith("$"):
            quote = ")"
        elif character in "()":
            raise ValueError("a parenthesis needs quotes")
        elif character in ";&|<>":
            if character == ">" and word and word.isdecimal():
                word = None  # the descriptor in `2>file`
            break
        word = (word or "") + character
    if quote:
        raise ValueError(f"a closing {quote} is missing")
    return tuple(words if word is None else [*words, word])
