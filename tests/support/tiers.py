"""Which tests are in the slow tier without being marked one by one."""

from collections import defaultdict

DATABASES = ["sqlite", "postgres", "mariadb"]  # the cheapest first
ON_EVERY_DATABASE = ("tests/api/", "tests/store/", "tests/test_whole_path.py")
SLOW_FIXTURES = {"s3", "mysql", "node_modules", "uv", "starter"}


def slow_among(tests):
    """Those that need a slow program; and, outside the core, those that also run on a cheaper database."""
    variants = defaultdict(set)
    for test in tests:
        variants[_function_of(test)].add(_database_of(test))
    for test in tests:
        cheapest = next((name for name in DATABASES if name in variants[_function_of(test)]), None)
        is_repeat = _database_of(test) not in (None, cheapest) and not test.nodeid.startswith(ON_EVERY_DATABASE)
        if is_repeat or SLOW_FIXTURES.intersection(test.fixturenames):
            yield test


def _function_of(test):
    return test.nodeid.partition("[")[0]


def _database_of(test):
    values = test.callspec.params.values() if hasattr(test, "callspec") else ()
    return next((value for value in values if isinstance(value, str) and value in DATABASES), None)
