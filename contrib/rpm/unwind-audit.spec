# mypyc compiles the hot modules, unless rpmbuild is given `--without compiled`.
%bcond compiled 1

%if %{without compiled}
%global debug_package %{nil}
%endif

Name:           unwind-audit
Version:        0.1.0
Release:        1%{?dist}
Summary:        Find the packages that break profilers' stacks
License:        MIT
# From a checkout: git archive --prefix=NAME-VERSION/ -o NAME-VERSION.tar.gz HEAD
Source:         %{name}-%{version}.tar.gz

BuildRequires:  python3-devel >= 3.11
BuildRequires:  pyproject-rpm-macros
%if %{with compiled}
BuildRequires:  gcc
BuildRequires:  python3dist(mypy) >= 1.18
%endif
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
%autosetup
# Not every distribution has it. Without it, C++ and Rust names stay mangled.
sed -i '/^ *"demangle[>=]/d' pyproject.toml

%generate_buildrequires
export UNWIND_AUDIT_COMPILE=%{with compiled}
%pyproject_buildrequires

%build
export UNWIND_AUDIT_COMPILE=%{with compiled}
%pyproject_wheel

%install
%pyproject_install
%pyproject_save_files -l unwind_audit
install -Dpm 0644 -t %{buildroot}%{_rpmmacrodir} contrib/rpm/macros.unwind-audit

generate() {
    file=%{buildroot}$1
    shift
    mkdir -p "$(dirname "$file")"
    %{py3_test_envvars} %{python3} -m unwind_audit "$@" >"$file"
}
generate %{_mandir}/man1/unwind-audit.1 man
generate %{bash_completions_dir}/unwind-audit completion bash
generate %{zsh_completions_dir}/_unwind-audit completion zsh
generate %{fish_completions_dir}/unwind-audit.fish completion fish

%check
%{py3_test_envvars} %{python3} -m unwind_audit demo

%files -f %{pyproject_files}
%doc README.md docs
%{_bindir}/unwind-audit
%{_mandir}/man1/unwind-audit.1*
%{_rpmmacrodir}/macros.unwind-audit
%{bash_completions_dir}/unwind-audit
%{zsh_completions_dir}/_unwind-audit
%{fish_completions_dir}/unwind-audit.fish

%changelog
