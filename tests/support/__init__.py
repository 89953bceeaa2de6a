import pytest

pytest.register_assert_rewrite("support.invariants", "support.expected")
