"""Tables of action values, or of actions, with an entry for each state."""

from rollscope.formats.q_table.format import QTable

FORMAT = QTable()
