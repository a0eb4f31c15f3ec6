"""C and C++ for the matrix.

Every function is callable as f(a, b, p), with a in 0..7 and p pointing at 64 longs, and is
listed in a NULL-terminated `<unit>_table`, so that probe.c can run it.
"""

# ruff: noqa: E501 (a function of the matrix is one line)

PRELUDE = r"""typedef __builtin_va_list va_list;
extern long sink(long), sink_many(long, long, long, long, long, long, long, long, long, long);
extern long sink_cold(long) __attribute__((cold));
extern void die(long) __attribute__((noreturn));
extern long (*hook)(long);
extern int _setjmp(void *) __attribute__((returns_twice));
#define ESC(x) __asm__ volatile("" : : "r"(x) : "memory")
static inline void done(long *x) { sink(*x); }
"""


def shapes(r, u):
    def k():
        return r.randrange(3, 999)

    def op():
        return r.choice("+-^|*")

    def load(n):
        return "".join(f"long v{i}=p[{i}]{op()}a;" for i in range(n))

    def churn(n):
        return "".join(f"v{i}{r.choice('+^-')}=v{(i + 1) % n}*p[i+{i}];" for i in range(n))

    def total(n):
        return "+".join(f"(v{i}^{i})" for i in range(n))

    def work():
        return "".join(f"b=(b{op()}p[{r.randrange(40)}])+{k()};" for _ in range(r.randrange(3)))

    def pressure(n, call):
        return f"{load(n)}for(long i=0;i<=a;i++){{{churn(n)}{call}}}return {total(n)};"

    def cases(f):
        return "".join(f"case {i}:{f(i)}break;" for i in range(7))

    base = {
        "leaf": lambda: f"{work()}return a{op()}b{op()}{k()};",
        "leaf_stack": lambda: f"volatile long x={k()},y=b;x+=a;y^=x;return x+y;",
        "leaf_pressure": lambda: pressure(r.choice([12, 14, 26]), ""),
        "leaf_buffer": lambda: f"char t[{k()}];t[0]=a;ESC(t);return t[0];",
        "tail": lambda: f"{work()}return sink(b{op()}{k()});",
        "tail_cond": lambda: f"if(a&1)return hook(b);if(a>4)return sink(b+{k()});return {k()};",
        "one_call": lambda: f"{work()}return sink(b)+{k()};",
        "live": lambda: "".join(f"long v{i}=sink(a+{k()});" for i in range(3)) + f"return {total(3)}+b;",
        "call_then_tail": lambda: f"long x=sink(a);if(x&2)return sink(x+b);return sink(x^{k()})+1;",
        "shrink": lambda: (
            f"if(__builtin_expect(a<{r.randrange(1, 5)},1))return {k()};b=sink(b);return sink(b)+b;"
        ),
        "shrink_late": lambda: (
            "if(a!=5){"
            + "".join(f"if(p[{i}]=={k() + 999})return {k()};" for i in range(r.randrange(12, 24)))
            + f"return 0;}}return sink({k()})*3;"
        ),
        "two_exits": lambda: (
            f"long x=sink(a);if(__builtin_expect(x<3,1))return x+b;x+=sink(x+{k()});if(x&1)return sink(b)+x;return x;"
        ),
        "cold": lambda: f"long x=sink(a);if(a==3){{x+=sink_cold(x);x^=sink_cold(b+{k()});}}return x+b;",
        "cold_only": lambda: f"if(a==3){{b+=sink_cold({k()});b*=sink_cold(b);}}{work()}return b+1;",
        "noreturn": lambda: f"if(a==6)die(0x7000000);{work()}return b;",
        "noreturn_only": lambda: f"sink(a+{k()});die(0x7000000);",
        "alloca": lambda: (
            f"long *t=__builtin_alloca(a*{8 * r.randrange(1, 40)}+16);t[0]=b;ESC(t);return sink(t[0])+t[0];"
        ),
        "vla": lambda: (
            f"long s=0;for(long i=0;i<2;i++){{long t[a+i+{r.randrange(1, 9)}];t[0]=b;ESC(t);s+=sink(t[0]);}}return s;"
        ),
        "aligned": lambda: (
            f"long t[8] __attribute__((aligned({r.choice([32, 64, 256])})));t[0]=a;ESC(t);return sink(t[0])+t[0];"
        ),
        "drap": lambda: (
            f"long t[8] __attribute__((aligned(64)));long v[a+1];t[0]=v[0]=b;ESC(t);ESC(v);return sink_many(a,b,1,2,3,4,5,6,7,{k()})+t[0];"
        ),
        "big": lambda: f"char t[{r.randrange(2100, 12000)}];t[0]=a;ESC(t);return sink(t[0])+t[0];",
        "huge": lambda: f"char t[{r.randrange(34000, 70000)}];t[0]=a;ESC(t);return sink(t[0])+sink(b)+t[0];",
        "buffer": lambda: (
            f"long t[{r.randrange(2, 30)}];t[0]=a;sink((long)t);sink((long)t);sink((long)t);return t[0]+b;"
        ),
        "varargs": lambda: (
            f"va_list v;__builtin_va_start(v,a);long x=__builtin_va_arg(v,long);ESC(&v);x+=sink(x+{k()});__builtin_va_end(v);return x;"
        ),
        "stack_args": lambda: f"return sink_many(a,b,p[0],p[1],p[2],p[3],p[4],{k()},a,b)+{k()};",
        "setjmp": lambda: (
            f"long long j[96] __attribute__((aligned(16)));if(_setjmp(j))return {k()};return sink(a)+1;"
        ),
        "switch": lambda: (
            "switch(a){"
            + cases(
                lambda i: f"b{r.choice('+^*')}=sink(b+{k()});" if i % 2 else f"b{r.choice('+^*')}=p[{i}];"
            )
            + "}return b+1;"
        ),
        "switch_leaf": lambda: (
            "switch(a){" + cases(lambda i: f"b{r.choice('+^*')}=p[{i}]+{k()};") + "}return b;"
        ),
        "pressure": lambda: pressure(r.choice([6, 9, 13]), "v0+=sink(v1);"),
        "tls": lambda: f"if(a==1)return 0;{u}_counter+=a;return sink({u}_counter)+{k()};",
        "tls_only": lambda: f"if(a<2)return {k()};return {u}_counter+=b;",
        "cleanup": lambda: f"long x __attribute__((cleanup(done)))=a+{k()};x+=sink(x);return sink(b)+x;",
        "indirect": lambda: f"{work()}return hook(b)+{k()};",
        "local_call": lambda: f"return {u}_helper(a)+{u}_helper(b+{k()});",
        "opcode_bytes": lambda: (
            f"p[40]=0x{r.choice(['e5894855', 'e8e8e8e8', '15ffd0ff'])};return (int)b*0x{r.randrange(1, 99):x}e8+0xe5c0;"
        ),
    }
    return base


def c_unit(r, u):
    table = shapes(r, u)
    names = r.sample(list(table), len(table))
    out = [
        PRELUDE,
        f"__thread long {u}_counter;",
        f"static __attribute__((noinline)) long {u}_helper(long x){{return x*x+{r.randrange(99)};}}",
    ]
    for n in names:
        params = "long a,..." if n == "varargs" else "long a,long b,long *p"
        out.append(f"{r.choice(['', 'static ', 'static '])}long {u}_{n}({params}){{{table[n]()}}}")
    out.append(f"void *const {u}_table[]={{" + ",".join(f"{u}_{n}" for n in names) + ",0};")
    return "\n".join(out) + "\n"


def cxx_unit(r, u):
    bodies = {
        "raii": "G g{a},h{b+K};return sink(a)+sink(b);",
        "catch": "try{if(a&1)throw a+K;return sink(b)+1;}catch(long e){return sink(e)+2;}",
        "rethrow": "try{try{G g{a};if(a>2)throw E{K};}catch(...){sink(b);throw;}}catch(E&e){return sink(e.v)+1;}return 0;",
        "vector": "std::vector<long> v;for(long i=0;i<=a;i++)v.push_back(sink(i+K));return v.back();",
        "string": 'std::string s(a+K,120);s+="tail";return sink(s.size())+s[0];',
        "guard": "static long once=sink(K);return once+sink(a);",
        "virtual": 'D d;B*q=&d;asm volatile("":"+r"(q));return q->get(a+K)+1;',
        "leaf": "return a*K+b;",
    }
    out = [
        '#include <string>\n#include <vector>\nextern "C" long sink(long);',
        "namespace{struct G{long v;~G(){sink(v);}};struct E{long v;};",
        "struct B{virtual long get(long)=0;};struct D:B{long get(long x)override{return sink(x)+1;}};}",
    ]
    names = [f"{u}_{n}{i}" for i in range(2) for n in bodies]
    for name, body in zip(names, list(bodies.values()) * 2, strict=False):
        out.append(
            f'extern "C" long {name}(long a,long b,long*p){{{body.replace("K", str(r.randrange(20, 999)))}}}'
        )
    out.append(f'extern "C" {{void *{u}_table[]={{' + ",".join(f"(void*){n}" for n in names) + ",0};}")
    return "\n".join(out) + "\n"
