"""Copr and Koji, as stand-ins that answer as their sources do."""

import json
import shutil
import xmlrpc.client

import pytest

from support.repos import entry, package, write_repodata
from support.server import status
from support.splitdebug import scan
from unwind_audit.auditor.inputs.refs import Selection
from unwind_audit.auditor.sources import copr
from unwind_audit.auditor.sources.resolve import resolve
from unwind_audit.reports.model.result import Build

S390X, X86 = "fedora-42-s390x", "fedora-42-x86_64"


def listing(location, **selection):
    return resolve([location], Selection(**selection))


def paths(server, location, **selection):
    found = listing(location, **selection)
    assert found.problems == []
    return sorted(ref.location.removeprefix(server.url) for ref in found.refs)


def rpm(name, arch):
    return {"name": name, "epoch": 3, "version": "1.0", "release": "1", "arch": arch}


def build(number, version="1.0-1", directory="try"):
    return {
        "id": number,
        "state": "succeeded",
        "ownername": "@fp",
        "projectname": "try",
        "project_dirname": directory,
        "source_package": {"name": "a", "version": version},
        "chroots": [S390X, X86],
    }


@pytest.fixture
def api(server, monkeypatch):
    """The replies of Copr by path. @fp/try has `a` built, `b` failed on s390x, and `c` never built."""
    monkeypatch.setattr(copr, "PAGE", 2)
    results = f"{server.url}/results/@fp/try"
    built = {(number, X86): [rpm("a", "x86_64"), rpm("a", "src")] for number in (6, 7)}
    replies = {
        "project/": {"chroot_repos": {c: f"{results}/{c}/" for c in (S390X, X86)}, "devel_mode": False},
        "monitor": {
            "packages": [
                {"name": "a", "chroots": {c: {"state": "succeeded", "build_id": 7} for c in (S390X, X86)}},
                {"name": "b", "chroots": {S390X: {"state": "failed", "build_id": 8}}},
            ]
        },
        "package/list": [{"name": name} for name in "abc"],
        "build/7": build(7),
        "build/list": [build(6), build(7)],
        "build-chroot/list": [
            {"name": X86, "state": "succeeded", "result_url": f"{results}/{X86}/00000007-a/"},
            {"name": S390X, "state": "skipped", "result_url": None},
        ],
        "build-chroot/built-packages": lambda query: {
            "packages": built.get((int(query["build_id"]), query["chrootname"]), [])
        },
        "built": built,
    }

    def answer(request):
        query, reply = request.query, replies[request.name.removeprefix("/api_3/")]
        if (query.get("ownername", "@fp"), query.get("projectname", "try")) != ("@fp", "try"):
            return request.reply(b'{"error": "Project does not exist."}', 404)
        reply = reply(query) if callable(reply) else reply
        if isinstance(reply, list):
            offset, limit = int(query["offset"]), int(query["limit"])
            reply = {"items": reply[offset : offset + limit], "meta": {"limit": limit, "offset": offset}}
        return request.reply(json.dumps(reply).encode())

    server.routes.update({f"/api_3/{path}": answer for path in replies})
    for chroot in (S390X, X86):
        package(f"www/results/@fp/try/{chroot}/00000007-a", "a", arch=chroot.rpartition("-")[2])
        write_repodata(f"www/results/@fp/try/{chroot}")
    return replies


def test_a_copr_project_counts_failed_and_unbuilt_packages(api, cli):
    result = cli(f"copr:@fp/try/{S390X}", "--format", "json").json
    assert result["complete"] and [(p["name"], p["arch"]) for p in result["packages"]] == [("a", "s390x")]
    assert [Build(**build) for build in result["builds"]] == [
        Build(package="a", chroot=S390X, state="succeeded", build_id=7),
        Build(package="b", chroot=S390X, state="failed", build_id=8),
        Build(package="c", chroot=S390X, state="unbuilt"),
    ]


def test_filters_choose_chroots_and_builds(api, server):
    assert len(paths(server, "copr:@fp/try")) == 2
    found = listing("copr:@fp/try", arches=("x86_64",), packages=("b",))
    assert (found.refs, found.builds) == ([], [Build(package="b", chroot=X86, state="unbuilt")])


@pytest.mark.parametrize(
    ("page", "same"),
    [
        ("g/fp/try/", "copr:@fp/try"),
        ("g/fp/try/builds/?page=2", "copr:@fp/try"),
        ("g/fp/try/package/a/", "copr:@fp/try"),
        ("g/fp/try/build/7/", "copr:7"),
        ("someone/try/build/7/", f"copr:7/{X86}"),
        ("build/7", "copr:7"),
    ],
)
def test_a_pasted_copr_address_names_the_same(api, server, page, same):
    assert paths(server, f"{server.url}/coprs/{page}") == paths(server, same) != []


@pytest.mark.parametrize(
    ("project", "name", "folder"),
    [
        ({"devel_mode": True, "storage": "backend"}, "try", f"try/{X86}/devel"),
        ({"devel_mode": True, "storage": "pulp"}, "try", f"try/{X86}-devel"),
        ({}, "try:pr:5", f"try:pr:5/{X86}"),
    ],
)
def test_devel_mode_and_side_repositories_are_read_where_they_are(api, server, project, name, folder):
    api["project/"].update(project)
    write_repodata(f"www/results/@fp/{folder}", [entry("9/new-1-1.x86_64.rpm", base=f"{server.url}/base")])
    assert paths(server, f"copr:@fp/{name}/{X86}") == ["/base/9/new-1-1.x86_64.rpm"]


def test_a_copr_build_follows_pulp_to_another_host_and_is_downloaded_once(api, serve, server, cli):
    pulp = serve(package("pulp", "a", good=False).parent)
    name = "a-1.0-1.x86_64.rpm"
    server.routes[f"/results/@fp/try/{X86}/00000007-a/{name}"] = status(302, Location=f"{pulp.url}/{name}")
    assert cli("copr:7", "--format", "json").status == cli("copr:7", "--format", "json").status == 1
    assert pulp.downloads() == [name]


@pytest.mark.parametrize(("storage", "chroot"), [("pulp", f"{X86}-devel"), ("backend", X86)])
def test_a_build_in_devel_mode_is_read_where_its_storage_has_it(api, server, storage, chroot):
    api["project/"].update(devel_mode=True, storage=storage)
    assert paths(server, "copr:7") == [f"/results/@fp/try/{chroot}/00000007-a/a-1.0-1.x86_64.rpm"]


@pytest.mark.parametrize(
    ("later", "release", "replaced"),
    [
        (build(9), "1", True),
        (build(9), "1.fp", False),
        (build(9, version="1.0-2"), "2", False),
        (build(9, directory="try:pr:1"), "1", False),
    ],
)
def test_a_build_whose_files_pulp_has_replaced_is_a_problem(api, later, release, replaced):
    api["project/"]["storage"] = "pulp"
    api["build/list"].append(later)
    api["built"][9, X86] = [rpm("a", "x86_64") | {"release": release}, rpm("a", "src")]
    assert ["build 9 has replaced" in each.message for each in listing("copr:7").problems] == [
        True
    ] * replaced


@pytest.mark.parametrize(("seconds_later", "status"), [(60, 0), (-60, 3)])
def test_a_package_that_was_built_after_its_build_ended_is_another(
    api, data, server, cli, seconds_later, status
):
    [real] = (data / "rpm-trees/after/x86_64/os").rglob("alpha-1.0-2.x86_64.rpm")
    shutil.copy(real, f"www/results/@fp/try/{X86}/00000007-a/a-1.0-1.x86_64.rpm")
    api["build-chroot/list"][0]["ended_on"] = scan(real).provenance.build_time + seconds_later
    done = cli("copr:7", "--format", "text")
    assert (done.status, "a later build" in done.words) == (status, bool(status))


def test_the_chroot_that_branching_adds_is_left_out_unless_it_is_named(api, server):
    branch = {**api["build-chroot/list"][0], "name": "fedora-43-x86_64", "state": "forked"}
    api["build-chroot/list"].append(branch)
    assert (
        paths(server, "copr:7")
        == paths(server, f"copr:7/{X86}")
        == paths(server, "copr:7", arches=("amd64",))
    )
    assert "lists no packages" in listing("copr:7/fedora-43-x86_64").problems[0].message


@pytest.mark.parametrize("state", ["failed", "running"])
def test_a_chroot_of_a_named_build_that_gave_no_packages_never_passes(api, state):
    api["build-chroot/list"][1]["state"] = state
    found = listing("copr:7")
    assert len(found.refs) == 1
    assert [(p.input, state in p.message) for p in found.problems] == [(f"copr:7/{S390X}", True)]


def test_what_copr_lacks_is_said_in_its_words(api, cli):
    assert listing("copr:me/absent").problems[0].message == "Copr says: Project does not exist."
    assert X86 in listing("copr:@fp/try/epel-9-x86_64").problems[0].hint
    assert cli("copr:nonsense").status == 2


@pytest.mark.parametrize(
    "reply", [None, "text", {}, {"chroot_repos": {X86: 5}}, {"chroot_repos": {X86: "/tmp"}}]
)
def test_an_odd_reply_of_copr_is_a_problem(api, reply):
    api["project/"] = reply
    found = listing("copr:@fp/try")
    assert found.problems and not found.refs


@pytest.fixture
def hub(server):
    """Koji's records: build 5, and task 120000 with a child for each of two architectures."""
    build = {"id": 5, "name": "a", "version": "1.0", "release": "1", "state": 1, "volume_name": None}
    children = [
        {"id": 120001, "method": "rebuildSRPM", "state": 2, "label": "srpm"},
        {"id": 120002, "method": "buildArch", "state": 2, "label": "s390x"},
        {"id": 120003, "method": "buildArch", "state": 2, "label": "x86_64"},
    ]
    tasks = {task["id"]: task for task in [{"id": 120000, "method": "build", "state": 2}, *children]}
    outputs = {
        120002: {"a-1.0-1.src.rpm": ["DEFAULT"], "a-1.0-1.s390x.rpm": ["DEFAULT"], "build.log": ["DEFAULT"]},
        120003: {"a-libs-1.0-1.x86_64.rpm": ["fast"]},
    }
    rpms = [{**rpm(name, arch), "payloadhash": "00"} for name, arch in [("a-libs", "x86_64"), ("a", "src")]]
    methods = {
        "getBuild": lambda name: build if name in (5, "a-1.0-1") else None,
        "listRPMs": lambda *, buildID: rpms if buildID == 5 else [],
        "getTaskInfo": tasks.get,
        "getTaskRequest": lambda number: ["tasks/1/120001/a-1.0-1.src.rpm", 1, "x86_64", False, {}],
        "getTaskChildren": lambda number: children,
        "listTaskOutput": lambda number, *, all_volumes: outputs[number],
    }

    def answer(request):
        arguments, method = xmlrpc.client.loads(request.body)
        *arguments, keywords = (
            arguments if isinstance(arguments[-1], dict) else (*arguments, {"__starstar": True})
        )
        assert keywords.pop("__starstar") is True
        reply = xmlrpc.client.dumps(
            (methods[method](*arguments, **keywords),), methodresponse=True, allow_none=True
        )
        request.reply(reply.replace("int>", "i8>").encode())

    server.routes["/kojihub"] = answer
    return {"build": build, **tasks}


def test_a_koji_build_is_audited_by_name_number_or_page(hub, server, cli):
    package("www/files/packages/a/1.0/1/x86_64", "a-libs", good=False)
    for name in ("koji:a-1.0-1", "koji:5", f"{server.url}/koji/buildinfo?buildID=5"):
        assert cli(name, "--format", "json").status == 1
    assert server.downloads() == ["a-libs-1.0-1.x86_64.rpm"]
    hub["build"]["volume_name"] = "old"
    assert paths(server, "koji:5") == ["/files/vol/old/packages/a/1.0/1/x86_64/a-libs-1.0-1.x86_64.rpm"]


def test_a_scratch_task_gives_the_packages_of_its_children(hub, server):
    both = [
        "/files/vol/fast/work/tasks/3/120003/a-libs-1.0-1.x86_64.rpm",
        "/files/work/tasks/2/120002/a-1.0-1.s390x.rpm",
    ]
    assert paths(server, "koji-task:120000", packages=("a",)) == both
    assert paths(server, f"{server.url}/koji/taskinfo?taskID=120000") == both
    assert (
        paths(server, "koji-task:120002") == paths(server, "koji-task:120000", arches=("s390x",)) == both[1:]
    )


@pytest.mark.parametrize("task", [120000, 120003])
def test_a_task_that_did_not_keep_the_source_rpm_is_still_chosen_by_its_source(hub, server, task):
    [path] = paths(server, f"koji-task:{task}", arches=("x86_64",), packages=("a",))
    assert path.endswith("a-libs-1.0-1.x86_64.rpm")


def test_what_koji_did_not_finish_never_passes(hub):
    hub[120003]["state"], hub["build"]["state"] = 5, 0
    found = listing("koji-task:120000")
    assert len(found.refs) == 1 and "state is failed" in found.problems[0].message
    assert "state is building" in listing("koji:5").problems[0].message
    assert "koji-task:120000" in listing("koji:120000").problems[0].hint
    assert listing("koji-task:9").problems[0].message == "Koji has no such task"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (xmlrpc.client.dumps(xmlrpc.client.Fault(1000, "database outage")), "Koji says: database outage"),
        ("<!DOCTYPE html><html></html>", "is not a Koji hub"),
        ("<methodResponse>", "is not XML-RPC"),
        (xmlrpc.client.dumps(([],), methodresponse=True), "lacks 'state'"),
    ],
)
def test_an_odd_reply_of_koji_is_a_problem(server, reply, message):
    server.routes["/kojihub"] = lambda request: request.reply(reply.encode())
    assert message in listing("koji:5").problems[0].message
