package web

import "context"

func (s *Server) mountDoors(context.Context) error { return nil }
