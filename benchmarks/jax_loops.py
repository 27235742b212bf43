"""JAX's form of a workload's loop."""


def repeat(steps, step, state, *constants):
    import jax

    return jax.lax.fori_loop(0, steps, lambda _, x: step(x, *constants), state)
