import pytest

from perfwatch.errors import PerfwatchError
from perfwatch.measure.builds.trees import write_tree
from perfwatch.measure.repository import Repository
from tests.fixtures.project import Project


@pytest.fixture
def shas(project):
    """`feature` leaves `main` at `fork`, and is checked out."""
    found = {"first": project.commit({"a": "1"}), "fork": project.commit({"a": "2"})}
    found["main"] = project.commit({"a": "3"})
    project.git("checkout", "--quiet", "-b", "feature", found["fork"])
    return found | {"feature": project.commit({"b": "1"}, "Add b")}


@pytest.mark.parametrize(
    ("arguments", "base"),
    [
        (("main", "feature"), "main"),
        (("main..feature", None), "main"),
        (("main...feature", None), "fork"),
        (("main...", None), "fork"),
        (("main~2", None), "first"),
    ],
)
def test_revisions_are_read_as_git_diff_reads_them(project, shas, arguments, base):
    assert [revision.sha for revision in project.repository.pair(*arguments)] == [shas[base], shas["feature"]]


def test_a_range_is_oldest_first_and_has_no_repeats(project, shas):
    revisions = project.repository.revisions(["main~2..main", "main", "feature"])
    assert [revision.sha for revision in revisions] == [shas["fork"], shas["main"], shas["feature"]]
    assert [revision.commit().branch for revision in revisions] == ["main", "main", "feature"]
    assert revisions[-1].commit().ancestors == [shas["fork"], shas["first"]]


@pytest.mark.parametrize("name", ["nope", "--all", "HEAD:a", "main...nope", ""])
def test_what_is_no_commit_is_refused(project, shas, name):
    with pytest.raises(PerfwatchError, match="is not a commit"):
        project.repository.pair(name, None)


def test_a_shallow_clone_says_what_to_do(project, shas, tmp_path):
    project.git("clone", "--quiet", "--depth=1", project.root.as_uri(), str(tmp_path / "clone"))
    with pytest.raises(PerfwatchError, match="git fetch --unshallow"):
        Repository(tmp_path / "clone").pair("HEAD~", None)


@pytest.mark.parametrize(
    "url",
    ["git@example.invalid:acme/engine.git", "https://user:secret@example.invalid/acme/engine/"],
)
def test_the_project_is_named_after_the_remote(project, url):
    assert project.repository.project_name == "engine"
    project.git("remote", "add", "origin", url)
    assert project.repository.project_name == "acme/engine"


def test_the_working_tree_has_untracked_files_but_not_ignored_or_deleted_ones(project, tmp_path):
    project.commit({".gitignore": "*.so\n", "kept": "old", "deleted": ""})
    project.write({"kept": "new", "deleted": None, "odd name é/new": "", "stale.so": ""})
    write_tree(project.repository.working_tree(), tmp_path / "tree")
    assert {path.name for path in (tmp_path / "tree").iterdir()} == {
        ".git",
        ".gitignore",
        "kept",
        "odd name é",
    }
    assert (tmp_path / "tree/kept").read_text() == "new"


def test_a_submodule_is_checked_out_as_the_commit_pins_it(project, tmp_path):
    library = Project(project.root / "library")
    library.commit({"version": "1"})
    old = project.commit({})
    library.commit({"version": "2"})
    project.commit({})
    write_tree(project.repository.revision(old), tmp_path / "tree")
    assert (tmp_path / "tree/library/version").read_text() == "1"


def test_a_merged_commit_is_not_on_the_branch_that_it_was_merged_into(project):
    root = project.commit({"a": "1"})
    project.git("switch", "--quiet", "--create", "feature")
    side = project.commit({"b": "1"})
    project.git("switch", "--quiet", "main")
    project.git("merge", "--quiet", "--no-ff", "--message", "Merge", "feature")
    assert [project.repository.revision(sha).commit().branch for sha in (root, side)] == ["main", None]


def test_the_default_branch_is_the_remotes_head_where_that_is_known(project):
    assert project.repository.default_branch is None
    project.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/stable/1")
    assert project.repository.default_branch == "stable/1"


def test_a_detached_clone_of_depth_one_still_links_its_commit_to_its_parent(project, tmp_path):
    parent, _ = project.commit({"a": "1"}), project.commit({"a": "2"})
    project.git("clone", "--quiet", "--depth=1", project.root.as_uri(), str(tmp_path / "ci"))
    clone = Repository(tmp_path / "ci")
    clone.git("switch", "--quiet", "--detach")
    assert clone.revision("HEAD").commit().ancestors == [parent]
