"""TD-MPC2: a world model and its policy prior, which act through a planner."""

from rollscope.formats.tdmpc2.format import TdMpc2

FORMAT = TdMpc2()
