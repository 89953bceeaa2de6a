from builders import Pi


def test_the_page_says_what_is_close_and_what_is_weak(synced, serve):
    synced(Pi(1).turn("The uploader hangs", "Done"))
    served = serve()
    close = served.get("/", q="hanging uploads").text
    assert '<span class="badge">close</span>' in close
    assert "weak matches" not in close
    assert "weak matches" in served.get("/", q="hanging kafka consumers").text
    assert "Nothing matches" in served.get("/", q="hanging uploads", mode="exact").text
