"""Small graphs that mask scores, built in each framework, converted and run.

A *recipe* says what to build: `{"way", "fill", "precision", "keep_inf", "processors"}`. A *probe* is one set of
inputs. Every graph returns `scores` [1, vocabulary] and their argmax `token` [1]; the host judges them.
"""
