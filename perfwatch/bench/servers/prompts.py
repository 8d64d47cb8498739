"""Prompts of a given length that a server's prefix cache cannot help with."""

from __future__ import annotations

import random
import re

# Common enough that the usual vocabularies have each, with the space before it, as one token.
_VOCABULARY = """
    the of and to in is you that it he was for on are as with his they at be this have from or one had by
    word but not what all were we when your can said there use an each which she do how their if will up
    other about out many then them these so some her would make like him into time has look two more write
    go see number no way could people my than first water been call who oil its now find long down day did
    get come made may part over new sound take only little work know place year live me back give most very
    after thing our just name good man think say great where help through much before line right too mean
    old any same tell boy follow came want show also around form three small set put end does another well
    large must big even such because turn here why ask went men read need land home us move try kind hand
    picture again change off play air away animal house point page letter mother answer found study still
    learn should world high every near add food between own below country plant last school father keep tree
    never start city earth eye light thought head under story saw left few while along might close next hard
    open life always those both paper together got group often run until children side feet car mile night
    walk white sea began grow took river four carry state once book hear stop second later miss idea face
"""
WORDS = tuple(_VOCABULARY.split())
COUNTED_WORDS = 4
_RUN_OF_WORDS = re.compile(r"\b(?:(?:{0}) ){{5,}}(?:{0})\b".format("|".join(WORDS)))


class Prompts:
    """The same for the same `name`, in every process. None opens as an earlier one did.

    The first words spell a counter, its fastest digit first, and the rest are drawn at random.
    """

    def __init__(self, name: str) -> None:
        self._draw = random.Random(name).random  # the only method whose sequence Python promises to keep
        self._counter = int(self._draw() * len(WORDS) ** COUNTED_WORDS)

    def next(self, tokens: int) -> str:
        self._counter += 1
        draw, size = self._draw, len(WORDS)
        counted = [WORDS[self._counter // size**place % size] for place in range(COUNTED_WORDS)]
        drawn = [WORDS[int(draw() * size)] for _ in range(tokens - COUNTED_WORDS)]
        return " ".join([*counted, *drawn][:tokens])


def without_quotations(message: str) -> str:
    """A server's complaint, up to where it may begin to quote a prompt or what it generated."""
    opening = re.split(r"""(?<!CUDA error):|["`{\[\n]|(?<!\w)'""", message.strip(), maxsplit=1)[0]
    return _RUN_OF_WORDS.sub("…", opening).strip()[:200]
