"""Measure the bias that an adaptive fit keeps, on logs too large for an exact one to compare with.

Some choices get eight times the draws. Their score is compared with the mean score of the eight groups of
those same draws, so that the noise cancels and the bias of one group remains.
"""

import dataclasses

import numpy as np

GROUPS = 8


def groups_of(block, rng):
    """Deal each choice's draws, blanks included, into equal groups."""
    draws = block.draws
    rows = np.repeat(np.arange(len(draws.of_row)), draws.of_row)
    owner = block.spread(np.arange(len(block.choices)))[rows]
    deck = np.concatenate([rng.permutation(n) % GROUPS for n in draws.of_choice])
    firsts = np.cumsum(draws.of_choice) - draws.of_choice
    dealt = deck[firsts[owner] + np.arange(len(rows)) - np.searchsorted(owner, owner)]
    for group in range(GROUPS):
        drawn = np.bincount(rows[dealt == group], minlength=len(draws.of_row)).astype(np.int32)
        count = np.where(draws.of_row > 0, block.count * GROUPS * drawn / np.maximum(draws.of_row, 1), 1)
        own = draws._replace(of_row=drawn, of_choice=draws.of_choice // GROUPS)
        yield dataclasses.replace(block, draws=own, count=count)


def scores(block, params):
    return block.at(params).scores()


def remaining_bias(result, n_choices=30_000):
    """Return the largest bias of any coefficient and the error of that figure, in standard errors."""
    source, rng = result.model.bound.source, np.random.default_rng(0)
    walk, modes = source._walks[0]
    choices = source.data.choices.take(rng.choice(len(source.order), n_choices, replace=False))
    choices, found = choices.take(choices.by_sender()), []
    edges = np.cumsum([len(mode.design.names) for mode in modes])
    coefficients = np.split(result.fitted.point, edges)
    for mode, sampler, is_member, params in zip(
        modes, walk.samplers, walk.finder.members(choices), coefficients, strict=False
    ):
        sampler, gaps, information = dataclasses.replace(sampler, draws=GROUPS * sampler.draws), [], 0
        for part in np.array_split(np.flatnonzero(is_member), is_member.sum() // 300 + 1):
            some = choices.take(part)
            block = mode.block(sampler.sample(some, rng).rows, some.events, np.ones(len(some)))
            apart = np.mean([scores(group, params) for group in groups_of(block, rng)], axis=0)
            gaps.append(apart - scores(block, params))
            information += block.derivatives(params).information
        kept, growth = np.diag(information) > 0, len(source.order) / n_choices
        cov = np.linalg.inv(information[np.ix_(kept, kept)])
        shifts = np.vstack(gaps)[:, kept] @ cov / np.sqrt(np.diag(cov) / growth)
        found += zip(np.abs(shifts.sum(axis=0)), shifts.std(axis=0) * np.sqrt(len(shifts)), strict=True)
    return max(found)
