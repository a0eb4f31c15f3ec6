# mypyc compiles the hot modules, unless rpmbuild is given `--without compiled`.
%bcond_without compiled

%if %{without compiled}
%global debug_package %{nil}
%endif

# Fedora defines these. The defaults let any other rpmbuild make the package.
%{!?python3:%global python3 /usr/bin/python3}
%{!?python3_sitearch:%global python3_sitearch %(%{python3} -c 'import sys; print("%{_libdir}/python%%d.%%d/site-packages" %% sys.version_info[:2])')}

%global installed PYTHONPATH=%{buildroot}%{python3_sitearch} PYTHONDONTWRITEBYTECODE=1 PATH=%{buildroot}%{_bindir}:$PATH

Name:           unwind-audit
Version:        0.1.0
Release:        1%{?dist}
Summary:        Find the packages that break profilers' stacks
License:        MIT
# `python3 -m build --sdist` makes it from a checkout.
Source:         unwind_audit-%{version}.tar.gz

BuildRequires:  python3-devel >= 3.11
BuildRequires:  python3dist(pip)
BuildRequires:  python3dist(setuptools) >= 77
%if %{with compiled}
BuildRequires:  gcc
BuildRequires:  python3dist(mypy) >= 1.18
%endif
# The program runs during the build, to write its manual page and for the tests.
BuildRequires:  (python3dist(backports-zstd) or python3 >= 3.14)
BuildRequires:  python3dist(beautifulsoup4)
BuildRequires:  python3dist(cattrs)
BuildRequires:  python3dist(click)
BuildRequires:  python3dist(jinja2)
BuildRequires:  python3dist(markupsafe)
BuildRequires:  python3dist(pyelftools)
BuildRequires:  python3dist(python-debian)
BuildRequires:  python3dist(requests)
BuildRequires:  python3dist(rpmfile)
# Only for the tests.
BuildRequires:  binutils
BuildRequires:  python3dist(hypothesis)
BuildRequires:  python3dist(jsonschema)
BuildRequires:  python3dist(markdown-it-py)
BuildRequires:  python3dist(msgspec)
BuildRequires:  python3dist(mwparserfromhell)
BuildRequires:  python3dist(pytest)
BuildRequires:  python3dist(pytest-xdist)
BuildRequires:  python3dist(pyyaml)
BuildRequires:  python3dist(selenium)
BuildRequires:  python3dist(solv)

Recommends:     python3dist(demangle) >= 0.6
Recommends:     python3dist(solv)
Suggests:       perf
Suggests:       qemu

%description
Profilers get stacks by having the kernel follow frame pointers, or the back
chain on s390x. unwind-audit judges each function of a package from its machine
code, checks unwind tables and split debug files, and measures on recorded
samples which rebuild would repair most stacks.

%prep
%autosetup -n unwind_audit-%{version}
# Not every distribution has it. Without it, C++ and Rust names stay mangled.
sed -i '/^ *"demangle[>=]/d' pyproject.toml

%build
UNWIND_AUDIT_COMPILE=%{with compiled} %{python3} -m pip wheel --no-deps --no-index --no-build-isolation --wheel-dir dist .

%install
%{python3} -m pip install --no-deps --no-index --no-compile --target %{buildroot}%{python3_sitearch} dist/*.whl
for file in RECORD REQUESTED direct_url.json; do rm %{buildroot}%{python3_sitearch}/*.dist-info/$file; done
echo rpm >"$(echo %{buildroot}%{python3_sitearch}/*.dist-info)/INSTALLER"
mv %{buildroot}%{python3_sitearch}/bin %{buildroot}%{_bindir}
install -Dpm 0644 -t %{buildroot}%{_rpmmacrodir} contrib/rpm/macros.unwind-audit

generate() {
    file=%{buildroot}$1
    shift
    mkdir -p "$(dirname "$file")"
    %{installed} unwind-audit "$@" >"$file"
}
generate %{_mandir}/man1/unwind-audit.1 man
generate %{_datadir}/bash-completion/completions/unwind-audit completion bash
generate %{_datadir}/zsh/site-functions/_unwind-audit completion zsh
generate %{_datadir}/fish/vendor_completions.d/unwind-audit.fish completion fish

%check
%{installed} %{python3} -m pytest --numprocesses %{_smp_build_ncpus} --compiled=%{with compiled} -m "not system and not demangle"

%files
%license LICENSE
%doc README.md CHANGELOG.md docs
%{_bindir}/unwind-audit
%{python3_sitearch}/unwind_audit/
%{python3_sitearch}/unwind_audit-%{version}.dist-info/
%{_mandir}/man1/unwind-audit.1*
%{_rpmmacrodir}/macros.unwind-audit
%{_datadir}/bash-completion/completions/unwind-audit
%{_datadir}/zsh/site-functions/_unwind-audit
%{_datadir}/fish/vendor_completions.d/unwind-audit.fish

%changelog
* Thu Dec 31 2026 The unwind-audit maintainers - 0.1.0-1
- See CHANGELOG.md for what to know before an upgrade
