"""Whole Keras models, whose configuration settles how their layers are wired."""

from rollscope.formats.keras.format import Keras

FORMAT = Keras()
