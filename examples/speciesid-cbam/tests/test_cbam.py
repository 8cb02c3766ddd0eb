from speciesid.testing import check_plugin


def test_the_plugin():
    check_plugin("cbam")
