"""Shows what the compiler did with a function.

- study.py compiles it once more, and gathers the steps, their times and the fusions that were refused.
- page.py makes the web page from that, with listings.py, pictures.py and roofline.py. terminal.py makes text.
"""
