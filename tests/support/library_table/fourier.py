"""`numpy.fft`."""

from support.library_calls import Rows, numbers

TRANSFORMS = Rows("""
np.fft.fft(v), np.fft.fft(t, 6, 1, "ortho"), np.fft.ifft(m, 3), np.fft.ifft(t, axis=0, norm="forward"), np.fft.fft(e)
np.fft.rfft(v), np.fft.rfft(m, axis=0, norm="forward"), np.fft.rfft(v, 1), np.fft.fft(e, 2, 0)
np.fft.irfft(v), np.fft.irfft(m, 5, 0, "ortho"), np.fft.irfft(v, 1), np.fft.irfft(m, 12)
np.fft.hfft(m), np.fft.hfft(v, 5, norm="forward"), np.fft.ihfft(m, axis=0), np.fft.ihfft(v, norm="ortho")
np.fft.fft2(t), np.fft.ifft2(m, (3, -1)), np.fft.rfft2(t, axes=(2, 0)), np.fft.irfft2(t, norm="ortho")
np.fft.fftn(t), np.fft.ifftn(t, (2, 6), (0, 0)), np.fft.rfftn(t), np.fft.irfftn(t), np.fft.irfftn(t, (4, 3), (0, 1))
np.fft.fftn(m, axes=()), np.fft.fftn(t, (2, 2))
np.fft.fft(m, out=n + 0j)
np.fft.fft(m, out=n[0] + 0j)
np.fft.fft(v, 0)
np.fft.fft(v, axis=1)
np.fft.fft(z)
np.fft.fft(v, norm="unit")
np.fft.irfft(v[:1])
np.fft.fftn(t, (2, 2), (0,))
""", ulps=64)  # fmt: skip

LONG = Rows("""
np.fft.irfft2(np.fft.rfft2(image)), np.fft.ifft(np.fft.fft(image, axis=0))
""", ulps=64, operands={"image": numbers(40, 30)})  # fmt: skip

SCIPY = Rows("""
scipy.fft.fft(m, 4, workers=2), scipy.fft.irfft(m, axis=0), scipy.fft.rfftn(t, 4), scipy.fft.ifft2(t, norm="ortho")
scipy.fft.fftshift(scipy.fft.fftfreq(5, x)), scipy.fft.hfft(v)
scipy.fft.fftn(t, axes=(0, 0))
""", ulps=64)  # fmt: skip

FREQUENCIES = Rows("""
np.fft.fftshift(m), np.fft.fftshift(t, -1), np.fft.ifftshift(t, (0, 2)), np.fft.ifftshift(v)
np.fft.fftfreq(5), np.fft.fftfreq(k + 2, x), np.fft.rfftfreq(5, x), np.fft.rfftfreq(k)
np.fft.fftfreq(x)
np.fft.fftfreq(0)
""", ulps=0)  # fmt: skip
