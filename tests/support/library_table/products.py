"""Products and norms."""

from support.library_calls import Rows

PRODUCTS = Rows("""
np.matmul(m, n.T), np.matmul(t, m.T), np.matmul(m[:, :4], t), np.matmul(v, w), np.matmul(t, v[:5]), v[:4] @ t
np.matmul(t[:, None], u.mT), np.matmul(t[:1], u.mT), np.matmul(e.T, e), np.matmul(e, t[:, :3]), m @ p[:5]
np.matmul(m, n.T, out=gaps[:, :4]), np.matmul(m, n.T, dtype=complex), np.matmul(m, [1, 2, 3, 4, 5])
m @= n.T @ n; m
np.matmul(m, n)
np.matmul(z, v)
np.matmul(t, u[:2].mT)
np.matmul(m, n.T, out=gaps)
np.vecdot(m, n), np.vecdot(t, m, axis=-2), np.vecdot(t, v[:5])
np.vecdot(v, w), np.vecdot(m, n, keepdims=True)
np.matvec(t, v[:5]), np.vecmat(v[:4], t), np.matvec(t, m[:3]), np.vecmat(t[:, 0, :4], u)
np.vecdot(m, v)
np.dot(v, w), np.dot(m, n.T), np.dot(t, u.mT), np.dot(t, v[:5]), np.dot(z, m), np.dot(m, x), np.dot(v[:4], t)
np.dot(m, n)
np.dot(p, p, out=np.zeros(())), np.dot(m, n.T, np.zeros((4, 4), m.dtype))
np.dot(m, n.T, out=np.zeros((4, 4), np.uint32))
np.vdot(m, n), np.vdot(m.T, n), np.inner(t, m), np.inner(v, w), np.inner(z, v), np.outer(v, m), np.outer(x, v)
np.vdot(m, v)
np.inner(m, v)
np.tensordot(t, m), np.tensordot(t, u, ([0, 2], [0, -1])), np.tensordot(v, w, 0), np.tensordot(v, w, 1)
np.tensordot(m, t, (0, 1))
np.tensordot(m, n, 1)
np.cross(m[:, :3], n[:, 2:]), np.cross(t, v[:3], axisa=0, axisc=1), np.cross(t, u, axis=0)
np.cross(m[:, :2], n[:, :2]), np.cross(v[:2], m[:, :3])
np.cross(v, w)
np.kron(m, n), np.kron(v, t), np.kron(m, x)
np.trace(m), np.trace(t, 1, 1, 2), np.trace(m, dtype=complex), np.trace(e)
""")

EINSUM = Rows("""
np.einsum("ij,kj->ik", m, n), np.einsum("ij,ij", m, n)
np.einsum("bij,bkj->kbi", t, u), np.einsum("i,j", v, p)
np.einsum("...j,ij->...i", t, m), np.einsum("i...,i...->...", t, u), np.einsum("...i,...i", t[:, :1], m)
np.einsum("ii", m[:, :4]), np.einsum("ii->i", m[:, :4]), np.einsum("iij->ji", t[:, :3]), np.einsum("ji", m)
np.einsum("ijk->j", t), np.einsum("ij->", m), np.einsum("", z), np.einsum(",ij", x, m), np.einsum("ij", e)
np.einsum("ij,kj,kl,l->i", m, n, n, v[:5], optimize=True)
np.einsum("i,i,i->i", v, w, v), np.einsum("aB,aC", m, n)
np.einsum(m, [0, 1], n, [2, 1], [2, 0]), np.einsum(t, [..., 1], m, [2, 1]), np.einsum("ij,ij->j", m[:1], n)
np.einsum("ij,kj", m, n, out=gaps[:, :4]), np.einsum("i,i", v, w, dtype=complex), np.einsum("ij,ik->jk", e, e)
np.einsum("i,iz->i", v * np.nan, v[:, None][:, :0]), np.einsum("z,z,i->i", v[:0], w[:0], v + np.inf)
np.einsum("ii->i", m[:, :4])[...] = 1; m
np.einsum("ij,kj,k", m, n, v[:4], optimize=["einsum_path", (1, 2), (0, 1)])
np.einsum("ij,kj,k", m, n, v[:4], optimize="optimal"), np.einsum("i,j", v, w, optimize=("greedy", 1000))
np.einsum("ij,kj,k", m, n, v[:4], optimize=["einsum_path", (1, 2)])
np.einsum("i,i,i", v, w, v, optimize="nonsense")
np.einsum("ij,jk", m, n)
np.einsum("ij->k", m)
np.einsum("ij->ii", m)
np.einsum("ijk", m)
np.einsum("ii", m)
np.einsum("i,i", v)
np.einsum("...j->j", t)
""")

NORMS = Rows("""
np.linalg.norm(t), np.linalg.norm(m, "fro"), np.linalg.norm(t, axis=1, keepdims=True), np.linalg.norm(z)
[np.linalg.norm(m, order, 1) for order in (0, 1, 2, 3, -1, 0.5, np.inf, -np.inf)], np.linalg.norm(v, k)
[np.linalg.norm(t, order, (2, 0), True) for order in (None, 1, -1, np.inf, -np.inf)]
np.linalg.norm(e, np.inf, 0)
np.linalg.vector_norm(t)
np.linalg.vector_norm(t, axis=(0, 2), ord=1, keepdims=True), np.linalg.matrix_norm(t)
np.linalg.norm(v, "fro")
np.linalg.norm(m, 3)
np.linalg.norm(t, 1)
np.linalg.matrix_power(m[:, :4], 3)
np.linalg.matrix_power(t[..., :4], 0), np.linalg.multi_dot([v[:4], m, n.T])
np.linalg.matrix_power(m, 2)
""")
