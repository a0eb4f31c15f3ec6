"""Works out the dependency closure of packages with libsolv."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from tempfile import TemporaryFile
from typing import Any

from unwind_audit.auditor.inputs.archives.stream import Stream, chunks_of, decompressed
from unwind_audit.auditor.inputs.paths import merged
from unwind_audit.auditor.inputs.refs import Ref
from unwind_audit.auditor.record.guest.packages import GuestPackage, Relation, Requirement
from unwind_audit.auditor.sources.opening import open_ref
from unwind_audit.errors import MalformedInput, UnreadableInput

try:
    import solv
except ImportError as error:
    raise UnreadableInput(
        "a guest needs libsolv to choose its packages, and Python's module `solv` is not installed",
        "install unwind-audit[guest] with pip, or the package python3-solv",
    ) from error

_OPERATORS = {"<": solv.REL_LT, ">": solv.REL_GT, "=": solv.REL_EQ}
_MAX_NAMED_PROBLEMS = 5


class Solver:
    """Solves for packages of one format. If it is `lenient`, other inputs may meet a dependency."""

    def __init__(self, lenient: bool) -> None:
        self._lenient = lenient
        self._pool = solv.Pool()
        self._pool.setdisttype(solv.Pool.DISTTYPE_RPM)  # Debian builds libsolv for the rules of dpkg.
        self._packages: dict[int, GuestPackage] = {}  # By the id of the solvable.
        self._ids: dict[GuestPackage, int] = {}
        self._holders: dict[str, list[GuestPackage]] = {}
        self._texts: dict[int, str] = {}  # By the id of the dependency.

    def add_described(self, packages: Sequence[GuestPackage]) -> None:
        repos = {rank: self._new_repo(rank) for rank in sorted({package.rank for package in packages})}
        for package in packages:
            solvable = repos[package.rank].add_solvable()
            solvable.name, solvable.evr, solvable.arch = package.name, package.version, "noarch"
            for relation in (Relation("", package.name, "=", package.version), *package.provides):
                solvable.add_provides(self._dependency(relation))
            for requirement in package.requires:
                solvable.add_requires(self._requirement(requirement))
            for relation in package.preferred:
                solvable.add_suggests(self._dependency(relation))
            for relation in package.conflicts:
                solvable.add_conflicts(self._dependency(relation))
            for relation in package.obsoletes:
                solvable.add_obsoletes(self._dependency(relation))
            self._enter(solvable, package)

    def add_listed(self, primary: Ref, packages: Sequence[GuestPackage]) -> None:
        """Adds these packages, of all that a repository's primary metadata lists. That is on this host."""
        repo = self._new_repo(packages[0].rank)
        with open_ref(primary) as packed, TemporaryFile() as xml:
            xml.writelines(decompressed(Stream(chunks_of(packed)), "the primary metadata").rest())
            xml.seek(0)
            file = solv.xfopen_fd(None, xml.fileno())
            is_read = repo.add_rpmmd(file, None)
            file.close()
        if not is_read:
            raise MalformedInput(f"libsolv cannot read the primary metadata: {self._pool.errstr}")
        wanted = {(package.name, package.version, package.ref.arch): package for package in packages}
        for solvable in repo.solvables_iter():
            if package := wanted.pop((solvable.name, solvable.evr.removeprefix("0:"), solvable.arch), None):
                self._enter(solvable, package)

    def finish(self) -> None:
        """Builds the indexes, after the last package is added."""
        pool = self._pool
        pool.set_considered_list(list(self._packages))
        required = {merged(path): path for path in map(pool.id2str, pool.addfileprovides_queue())}
        for package, number in self._ids.items():
            for path in required.keys() & package.files.split("\n") if package.files else ():
                pool.id2solvable(number).add_provides(pool.Dep(required[path]))
        for repo in pool.repos:
            repo.internalize()
        pool.createwhatprovides()

    def holders(self, path: str) -> list[GuestPackage]:
        """Returns the packages with this path. Metadata lists only those in `bin` directories and /etc."""
        if path not in self._holders:  # Each search reads every package's list.
            found = self._pool.select(path, solv.Selection.SELECTION_FILELIST)
            self._holders[path] = self._entered(found.solvables()) + self.providers(path)
        return self._holders[path]

    def libraries(self, soname: str) -> list[GuestPackage]:
        return self.providers(f"{soname}()(64bit)")

    def providers(self, name: str) -> list[GuestPackage]:
        return self._entered(self._pool.whatprovides(self._pool.Dep(name)))

    def closure(
        self, wanted: Collection[GuestPackage], optional: Collection[GuestPackage]
    ) -> list[GuestPackage]:
        install = solv.Job.SOLVER_INSTALL | solv.Job.SOLVER_SOLVABLE
        jobs = [self._pool.Job(install, self._ids[package]) for package in wanted if package in self._ids]
        if jobs:
            weak = install | solv.Job.SOLVER_WEAK
            jobs += [self._pool.Job(weak, self._ids[package]) for package in optional if package in self._ids]
        while True:
            solver = self._pool.Solver()
            solver.set_flag(solv.Solver.SOLVER_FLAG_IGNORE_RECOMMENDED, 1)
            if not (problems := solver.solve(jobs)):
                return self._entered(solver.transaction().newsolvables())
            if not (excused := list(self._excusable(problems))):
                causes = list(dict(map(self._cause, problems)).values())
                raise UnreadableInput(
                    f"an unmet dependency: {'; '.join(causes[:_MAX_NAMED_PROBLEMS])}",
                    "add the packages to the inputs, or name a repository that has them with --base",
                )
            for info in excused:
                self._drop(info)

    def _excusable(self, problems: Iterable[Any]) -> Iterator[Any]:
        """Yields the unmet dependencies to pass over. Metadata lists too few files to prove one absent."""
        for rule in (rule for problem in problems for rule in problem.findallproblemrules()):
            info = rule.info()
            is_unmet = info.type == solv.Solver.SOLVER_RULE_PKG_NOTHING_PROVIDES_DEP
            if is_unmet and (self._lenient or str(info.dep).startswith("/")):
                yield info

    def _drop(self, info: Any) -> None:
        solvable = info.solvable
        kept = [dep for dep in solvable.lookup_deparray(solv.SOLVABLE_REQUIRES, 0) if dep.id != info.dep.id]
        solvable.unset(solv.SOLVABLE_REQUIRES)
        for dependency in kept:
            solvable.add_deparray(solv.SOLVABLE_REQUIRES, dependency, 0)

    def _cause(self, problem: Any) -> tuple[str, str]:
        """Returns the dependency at fault, which many packages may share, and a sentence about it."""
        info = problem.findproblemrule().info()
        if info.type != solv.Solver.SOLVER_RULE_PKG_NOTHING_PROVIDES_DEP:
            return str(info.dep), str(info.problemstr())
        needed = self._texts.get(info.dep.id, str(info.dep))
        return needed, f"{info.solvable.name} needs {needed}, which no input provides"

    def _new_repo(self, rank: int) -> Any:
        repo = self._pool.add_repo(str(rank))
        repo.priority = -rank
        return repo

    def _enter(self, solvable: Any, package: GuestPackage) -> None:
        self._packages[solvable.id], self._ids[package] = package, solvable.id

    def _entered(self, solvables: Iterable[Any]) -> list[GuestPackage]:
        return [self._packages[solvable.id] for solvable in solvables if solvable.id in self._packages]

    def _requirement(self, alternatives: Requirement) -> Any:
        dependencies = map(self._dependency, alternatives)
        either = reduce(lambda first, second: first.Rel(solv.REL_OR, second), dependencies)
        self._texts[either.id] = " | ".join(relation.text for relation in alternatives)
        return either

    def _dependency(self, relation: Relation) -> Any:
        if relation.name.startswith("(") and (rich := self._pool.parserpmrichdep(relation.name)):
            return rich
        dependency = self._pool.Dep(relation.name)
        flags = sum(flag for sign, flag in _OPERATORS.items() if sign in relation.operator)
        return dependency.Rel(flags, self._pool.Dep(relation.version)) if flags else dependency
