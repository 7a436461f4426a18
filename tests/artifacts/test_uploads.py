"""`data add` of a folder on this machine."""

from tests.artifacts.trees import as_people_have_them, contents, shards, staged


def test_small_files_go_up_as_they_are_read_and_only_if_they_are_new(skerry, monkeypatch):
    folder = shards(as_people_have_them(skerry.folder / "d"), count=300)  # three packs' worth
    connection, sent = skerry.client.data._connection, []
    send = connection.send

    def noting(method, path, *more, **query):
        sent.append(path)
        return send(method, path, *more, **query)

    monkeypatch.setattr(connection, "send", noting)
    skerry.client.data.add("d", folder)
    assert sent[: sent.index("/v1/trees")].count("/v1/packs") == 3
    skerry.client.data.stage("d", "local")
    assert contents(staged(skerry.home / "sites/local")[0]) == contents(folder)

    shards(skerry.folder / "twin", count=301)
    assert "stored twin: 1 file, 256 KiB" in skerry("data", "add", "twin", "twin").stderr
