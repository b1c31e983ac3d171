"""Macro calls replaced inside SQL text. The rest of the text stays exactly as it was written."""

from collections.abc import Callable, Sequence

import sqlglot
from sqlglot.tokenizer_core import Token, TokenType

from dmsql.errors import InvalidArgument

_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)
_BEFORE_ITEM = (TokenType.SELECT, TokenType.DISTINCT, TokenType.COMMA)
_AFTER_ITEM = (TokenType.COMMA, TokenType.FROM, TokenType.R_PAREN, None)
_CLAUSES = (TokenType.SELECT, TokenType.FROM, TokenType.GROUP_BY, TokenType.ORDER_BY)


def inline_calls(
    sql: str,
    dialect: str,
    knows: Callable[[str], bool],
    inline: Callable[[str, Sequence[str]], str],
    quote: Callable[[str], str],
) -> str:
    """A call that is a whole column of a SELECT keeps its own text as the column's name."""
    try:
        tokens = sqlglot.tokenize(sql, read=dialect)
    except sqlglot.TokenError as error:
        raise InvalidArgument(f"The SQL has an unclosed quote or comment: {error}") from error
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise InvalidArgument(f"This needs exactly one query, not {sql!r}.")

    def kind(at: int) -> TokenType | None:
        return tokens[at].token_type if 0 <= at < len(tokens) else None

    def expand(at: int, stop: int) -> str:
        pieces, cursor, in_select = [], tokens[at].start, [False]
        while at < stop:
            name = tokens[at].text.lower()
            is_call = kind(at) == TokenType.VAR and kind(at + 1) == TokenType.L_PAREN
            if is_call and kind(at - 1) != TokenType.DOT and knows(name):
                spans, end = _arguments(tokens, at + 1)
                text = inline(name, [expand(*span) for span in spans])
                if in_select[-1] and kind(at - 1) in _BEFORE_ITEM and kind(end + 1) in _AFTER_ITEM:
                    text += f" AS {quote(sql[tokens[at].start : tokens[end].end + 1])}"
                pieces += [sql[cursor : tokens[at].start], text]
                cursor, at = tokens[end].end + 1, end
            elif kind(at) in _OPENING:
                in_select.append(False)
            elif kind(at) in _CLOSING and len(in_select) > 1:
                in_select.pop()
            elif kind(at) in _CLAUSES:
                in_select[-1] = kind(at) == TokenType.SELECT
            at += 1
        return "".join([*pieces, sql[cursor : tokens[stop - 1].end + 1]])

    return expand(0, len(tokens))


def _arguments(tokens: Sequence[Token], opening: int) -> tuple[list[tuple[int, int]], int]:
    """The span of each argument, less any `name :=`, and where the call ends."""
    spans, start, depth = [], opening + 1, 0
    for at in range(opening + 1, len(tokens)):
        kind = tokens[at].token_type
        if depth == 0 and kind in (TokenType.COLON_EQ, TokenType.FARROW):
            if tokens[start].text.lower() != "per":
                raise InvalidArgument(f"Pass {tokens[start].text} by position, not by name.")
            start = at + 1
        elif depth == 0 and kind in (TokenType.COMMA, TokenType.R_PAREN):
            spans += [(start, at)] * (start < at)
            start = at + 1
            if kind == TokenType.R_PAREN:
                return spans, at
        depth += (kind in _OPENING) - (kind in _CLOSING)
    raise InvalidArgument(f"The call of {tokens[opening - 1].text} has no closing parenthesis.")
