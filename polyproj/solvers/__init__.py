"""Algorithms on matrices and on argmax functions. None of them knows a class of sets."""
