"""The kinds of table and figure, one module each, named as in `disticl.config.designs.VIEWS`.

Each has `table(experiment)`, whose first note says how to read it. One with a figure also has
`figure(experiment)` and its `CAPTION`.
"""
