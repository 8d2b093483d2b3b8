package starmap

import (
	"errors"
	"slices"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
	"go.starlark.net/syntax"
)

const seeDocs = "see docs/reference/mappers.md"

// Check refuses a script that can't work, with an *Error. It runs none of it.
func Check(s Script) error {
	file, failure := s.parse()
	if failure == nil {
		failure = s.check(file)
	}
	if failure != nil {
		return failure
	}
	return nil
}

func (s Script) tooLong() *Error {
	if len(s.Source) > MaxSource {
		return s.fault(1, "the mapper has %d bytes; shorten it to %d KiB", len(s.Source), MaxSource>>10)
	}
	return nil
}

func (s Script) parse() (*syntax.File, *Error) {
	if failure := s.tooLong(); failure != nil {
		return nil, failure
	}
	options := syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true}
	file, err := options.Parse(s.Name, s.Source, 0)
	if err != nil {
		return nil, s.explain(err)
	}
	return file, nil
}

// explain gives one of Starlark's errors the innermost line of the script.
func (s Script) explain(err error) *Error {
	if e, ok := errors.AsType[syntax.Error](err); ok {
		return s.fault(e.Pos.Line, "%s", e.Msg)
	}
	if list, ok := errors.AsType[resolve.ErrorList](err); ok {
		return s.fault(list[0].Pos.Line, "%s", list[0].Msg)
	}
	var line int32
	if e, ok := errors.AsType[*starlark.EvalError](err); ok {
		stack := e.CallStack
		if len(stack) > 1 && strings.HasPrefix(e.Msg, "function "+stack.At(0).Name+" ") {
			stack.Pop() // the call itself was refused
		}
		for _, frame := range stack {
			if frame.Pos.Line > 0 {
				line = frame.Pos.Line
			}
		}
	}
	return s.fault(line, "%v", err)
}

// entryPoint returns the last definition of place, or nil.
func entryPoint(file *syntax.File) *syntax.DefStmt {
	for _, stmt := range slices.Backward(file.Stmts) {
		if def, ok := stmt.(*syntax.DefStmt); ok && def.Name.Name == "place" {
			return def
		}
	}
	return nil
}

func (s Script) check(file *syntax.File) (failure *Error) {
	// Every name passes here. The resolver would seek a spelling for each
	// unknown one among all the others, which a large file makes very slow.
	if err := resolve.File(file, func(name string) bool { return !starlark.Universe.Has(name) }, starlark.Universe.Has); err != nil {
		return s.explain(err)
	}
	def := entryPoint(file)
	if def == nil {
		return s.fault(1, "there is no function place; add def place(request)")
	}
	var request *syntax.Ident
	if len(def.Params) == 1 {
		request, _ = def.Params[0].(*syntax.Ident)
	}
	if request == nil {
		return s.fault(def.Def.Line, "place takes one argument; write def place(request)")
	}
	c := checker{globals: predeclared(nil), request: request}
	c.collectNames(file)
	syntax.Walk(file, func(node syntax.Node) bool {
		if failure != nil {
			return false
		}
		switch n := node.(type) {
		case *syntax.LoadStmt:
			failure = s.fault(n.Load.Line, "a mapper can't load other files; put it all in one")
		case *syntax.Ident:
			if scope(n) == resolve.Predeclared && !c.globals.Has(n.Name) {
				failure = s.fault(n.NamePos.Line, "there is no %s; %s", n.Name, hint(n.Name, c.names, seeDocs))
			}
		case *syntax.DotExpr:
			if name, among := n.Name.Name, c.attributes(n.X); !slices.Contains(among, name) && !c.viaVariable(n) {
				failure = s.fault(n.Dot.Line, "there is no .%s; %s", name, hint(name, among, seeDocs))
			}
		}
		return failure == nil
	})
	return failure
}

// checker knows the names that a script can use.
type checker struct {
	globals starlark.StringDict
	request *syntax.Ident // nil if place assigns to it
	names   []string      // of variables
	fields  []string      // of every type but modules; a script can't make types of its own
}

func (c *checker) collectNames(file *syntax.File) {
	c.names = append(c.globals.Keys(), starlark.Universe.Keys()...)
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Ident:
			if b, ok := n.Binding.(*resolve.Binding); ok && b.First == n && b.Scope != resolve.Predeclared {
				c.names = append(c.names, n.Name)
			}
		case *syntax.AssignStmt:
			if c.isRequest(n.LHS) {
				c.request = nil
			}
		}
		return true
	})
	c.fields = slices.Concat(requestFields, jobFields(), hostFields(), edgeFields, callerFields)
	for _, v := range []starlark.HasAttrs{starlark.String(""), starlark.Bytes(""), new(starlark.List), new(starlark.Dict), new(starlark.Set)} {
		c.fields = append(c.fields, v.AttrNames()...)
	}
}

// viaVariable reports whether n may be a member of a module that has been given another name.
func (c *checker) viaVariable(n *syntax.DotExpr) bool {
	if id, ok := n.X.(*syntax.Ident); ok && (scope(id) == resolve.Predeclared || c.isRequest(id)) {
		return false
	}
	for _, v := range c.globals {
		if module, ok := v.(*starlarkstruct.Module); ok && module.Members.Has(n.Name.Name) {
			return true
		}
	}
	return false
}

func scope(id *syntax.Ident) resolve.Scope {
	if b, ok := id.Binding.(*resolve.Binding); ok {
		return b.Scope
	}
	return resolve.Undefined
}

func (c *checker) isRequest(x syntax.Expr) bool {
	id, ok := x.(*syntax.Ident)
	return ok && c.request != nil && id.Binding == c.request.Binding
}

// attributes returns the names that may follow x and a dot.
func (c *checker) attributes(x syntax.Expr) []string {
	switch x := x.(type) {
	case *syntax.Ident:
		if module, ok := c.globals[x.Name].(starlark.HasAttrs); ok && scope(x) == resolve.Predeclared {
			return module.AttrNames()
		}
		if c.isRequest(x) {
			return requestFields
		}
	case *syntax.DotExpr:
		if c.isRequest(x.X) && x.Name.Name == "job" {
			return jobFields()
		}
		if c.isRequest(x.X) && x.Name.Name == "caller" {
			return callerFields
		}
	}
	return c.fields
}
